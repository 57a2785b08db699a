"""What all ways of training skills share: one replay buffer, from which every skill learns."""

import math
from abc import abstractmethod

import numpy as np

from mahrl.core.arrays import Array, Floats, Ints, Metrics, Parameters, State
from mahrl.core.context import Context
from mahrl.errors import InputError, suggest
from mahrl.jobs import Result, Table
from mahrl.learners.common.trainable import Trainable
from mahrl.learners.off_policy.learner import ROWS_AT_ONCE
from mahrl.learners.skills.settings import SkillSettings
from mahrl.optimizer import Archive, CompositeOptimizer
from mahrl.plans import ExtraTeam
from mahrl.policies.inputs import standardised
from mahrl.policies.scaling import ObservationScaler
from mahrl.policies.skills import Skills
from mahrl.replay.ring import Ring


class SkillLearners(CompositeOptimizer):
    """Each set's `skills` learn from any step of its agents, whichever option acted in it.

    `is_scaled` says which columns of "skill_rewards" are normalised.
    """

    algorithm: Trainable
    REPLAYED: tuple[str, ...] = (
        "observations",
        "actions",
        "skill_rewards",
        "terminated",
        "next_observations",
    )

    def __init__(
        self,
        settings: SkillSettings,
        lower: Skills,
        skills: list[str],
        is_scaled: list[bool],
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        self._settings, self._context, self._scaler = settings, context, scaler
        self._spec, self._options, self._sets = lower.spec, lower.options, lower.sets
        self._skills, self._is_scaled = skills, np.tile(is_scaled, len(self._sets))
        self.names = [
            f"{each}/{skill}".lstrip("/") for each in self._sets.names for skill in skills
        ]
        self._rewards = settings.reward_scaler(self._spec, len(self._is_scaled))
        self._scales_rewards = settings.normalises_rewards(self._spec)
        self.replays = [Ring(settings.buffer * agents) for agents in self._sets.sizes.tolist()]
        self._frames = self._updates = 0
        self._learning: Metrics = {}
        self._use: Metrics = {}

    @property
    def frozen(self) -> bool:
        last = self._settings.last_frame
        return last is not None and self._context.clock.frames >= last

    def ask(self) -> Parameters:
        noise = np.array([self._context.now(self._settings.noise)], np.float32)
        forced = {"forced_skill": np.array([-1])} if self._settings.practice_teams else {}
        return self.champion() | forced | ({} if self.frozen else {"noise": noise})

    def extra_teams(self) -> list[ExtraTeam]:
        """Each practises one skill, and the skills take turns."""
        count = 0 if self.frozen else self._settings.practice_teams
        turns = self._context.clock.generations * count + np.arange(count)[:, None]
        return [ExtraTeam({"forced_skill": turn}) for turn in turns % len(self._skills)]

    def update(self) -> None:
        settings, self._learning = self._settings, {}
        early = settings.first_updates * min(self._frames / settings.first_frames, 1)
        later = settings.root_updates * math.sqrt(self._frames)
        due = int(early + later + settings.updates_per_frame * self._frames)
        if self.frozen or not any(self.replays):
            return
        at_once = max(ROWS_AT_ONCE // self._rows_in_an_update(), 1)
        while count := min(due - self._updates, at_once):
            self._updates += count
            for name, metrics in zip(self.names, self._learn(count), strict=True):
                self._learning |= {f"skill_{k}/{name}": value for k, value in metrics.items()}

    @abstractmethod
    def _rows_in_an_update(self) -> int: ...

    @abstractmethod
    def _learn(self, count: int) -> list[Metrics]:
        """Make so many updates. Returns each skill's metrics."""

    def _drawn(self, replay: Ring, count: int) -> Table:
        """Columns [count, 1, batch, *]"""
        size = count, 1, self._settings.batch
        rows = self._context.rng.integers(max(len(replay), 1), size=size)
        return {name: column.take(rows, axis=0) for name, column in replay.columns.items()}

    def _standardised(self, taken: Table) -> Table:
        seen = ("observations", "next_observations")
        if not self._scaler:
            return taken | {name: np.asarray(taken[name], np.float32) for name in seen}
        scales = self._scaler.scales[:, taken["agents"]]
        return taken | {name: standardised(taken[name], scales) for name in seen}

    def _scaled(self, rewards: Array, ended: Array) -> Floats:
        """Both are [count, sets * columns, batch, 1]."""
        scaled = self._rewards(rewards.swapaxes(0, 1), ended.swapaxes(0, 1)).swapaxes(0, 1)
        scaled = np.where(self._is_scaled[:, None, None], scaled, rewards)
        return np.multiply(scaled, self._settings.reward_scale, dtype=np.float32)

    def _in_domain_units(self, values: Array) -> Array:
        """[sets * columns], as of an episode's start."""
        values = values / self._settings.reward_scale
        raw = self._rewards.raw_returns(values, np.zeros(len(values)))
        return np.where(self._is_scaled, raw, values)

    def tell(self, result: Result) -> None:
        transitions = result.transitions
        for number, replay in enumerate([] if self.frozen else self.replays):
            rows = np.flatnonzero(transitions["acted"] & (self._sets.of_agent == number))
            whose = {"agents": rows % len(self._spec.agents)} if self._names_agents else {}
            replay.add({name: _rows(transitions[name], rows) for name in self.REPLAYED} | whose)
        if self._scaler:  # frozen skills must go on seeing things alike
            self._scaler.frozen = self.frozen
        if self._scales_rewards and not self.frozen:
            self._measure_rewards(transitions)
        self._frames += result.frames
        self._use = self._measure_use(transitions)

    @property
    def _names_agents(self) -> bool:
        return bool(self._scaler)

    def _measure_rewards(self, transitions: Table) -> None:
        steps = {name: transitions[name] for name in ("acted", "terminated", "next_times")}
        streams, rewards = self._sets.streams(steps, 1), transitions["skill_rewards"]
        streams = {name: each.repeat(rewards.shape[2], 0) for name, each in streams.items()}
        rewards = np.moveaxis(self._sets.stack(rewards, 1), 3, 1)
        self._rewards.add(streams | {"rewards": rewards.reshape(streams["acted"].shape)})

    def _measure_use(self, transitions: Table) -> Metrics:
        """Each agent's share of steps on each skill, and each skill's return.

        A return is the skill's own reward over the steps that one agent used it in one episode.
        """
        agents, options, learners = self._spec.agents, self._options.names, len(self.names)
        frame, agent = np.nonzero(transitions["acted"] & (transitions["option"] >= 0))
        skill = transitions["option"][frame, agent]
        use = np.bincount(agent * len(options) + skill, minlength=len(agents) * len(options))
        steps = transitions["acted"].sum(axis=0).clip(min=1).repeat(len(options))
        tags = (f"skill_use/{name}/{each}" for name in agents for each in options)
        metrics = dict(zip(tags, (use / steps).tolist(), strict=True))

        skills = len(self._spec.skills)
        if len(options) > skills:
            frame, agent, skill = (each[skill < skills] for each in (frame, agent, skill))
        learner = self._sets.of_agent[agent] * len(self._skills) + skill
        earned = np.bincount(learner, transitions["skill_rewards"][frame, agent, skill], learners)
        episodes = np.cumsum(
            (transitions["next_times"] == 1)
            | np.diff(transitions["episode"], prepend=0).astype(bool)
        )
        spells = (episodes[frame] * len(agents) + agent) * learners + learner
        users = np.bincount(np.unique(spells) % learners, minlength=learners)
        for i in np.flatnonzero(users):
            metrics[f"skill_return/{self.names[i]}"] = float(earned[i] / users[i])
        return metrics

    def metrics(self) -> Metrics:
        fill = sum(map(len, self.replays)) / sum(replay.capacity for replay in self.replays)
        return self._learning | self._use | {"replay/fill": fill, "replay/updates": self._updates}

    def _design(self) -> State:
        """The skills' names, and all that another run must share to use them."""
        settings, spec = self._settings, self._spec
        traits = {
            "learner": settings.learner,
            "hidden": list(settings.hidden),
            "focused": settings.focuses(spec),
            "number of inputs": spec.skill_width,
            "number of actions": spec.action_size,
        }
        return {"names": self.names, "shared_by": settings.shared_by, "traits": traits}

    def load_sources(self, archive: Archive) -> None:
        settings = self._settings
        if settings.source is None:
            return
        try:
            loop = archive.loop_state(settings.source)
            if "skills" not in loop["learned"]:
                raise InputError(f"{settings.source} has no skills")
            design = loop["optimizers"]["skills"]["design"]
            for trait, ours in self._design()["traits"].items():
                if (theirs := design["traits"][trait]) != ours:
                    raise InputError(f"its skills have {trait} {theirs}, and these have {ours}")
            if (design["shared_by"], settings.shared_by) == ("type", "all"):
                raise InputError("it has skills for each type; set method.skills.shared_by: type")
            for key, ours, theirs in (
                ("normalise_observations", bool(self._scaler), "scaler" in loop["learned"]),
                (
                    "skills.normalise_rewards",
                    self._scales_rewards,
                    "reward_units" in loop["learned"]["skills"],
                ),
            ):
                if ours != theirs:
                    raise InputError(f"it has method.{key}: {theirs}; give this run the same")
            places, sources = self._matches(design["names"])
        except InputError as error:
            raise InputError(f"method.skills.source: {error}") from None
        self._adopt(loop["learned"]["skills"], design["names"], places, sources)
        if self._scaler:
            each, moments = len(self._skills), loop["learned"]["scaler"]["moments"]
            if moments.shape[2] != self._spec.observation_size:
                raise InputError("method.skills.source: its observations are of another size")
            source_sets = np.array(sources) // (len(design["names"]) // moments.shape[1])
            own = self._scaler.learned()["moments"].copy()
            own[:, np.array(places) // each] = moments[:, source_sets]
            self._scaler.set_learned({"moments": own})

    @abstractmethod
    def _adopt(
        self, learned: Parameters, names: list[str], places: list[int], sources: list[int]
    ) -> None:
        """Copy another run's skills, which have those `names`, from `sources` to `places`."""

    def _matches(self, theirs: list[str]) -> tuple[list[int], list[int]]:
        """Which learners have a counterpart in the source, and where each is."""
        places, sources = [], []
        for place, name in enumerate(self.names):
            skill = self._skills[place % len(self._skills)]
            wanted = self._settings.stand_ins.get(skill, skill)
            found = [each for each in (name.removesuffix(skill) + wanted, wanted) if each in theirs]
            if found:
                places.append(place)
                sources.append(theirs.index(found[0]))
            elif wanted != skill:
                raise InputError(f"it has no skill {wanted!r}; {suggest(wanted, theirs)}")
            elif self.frozen:
                raise InputError(
                    f"it has no skill {name!r}, which would never learn; name one of "
                    f"{', '.join(theirs)} for it in method.skills.stand_ins"
                )
        if not places:
            raise InputError(f"none of its skills has a name used here: {', '.join(theirs)}")
        return places, sources

    def state(self) -> State:
        counters = {"frames": self._frames, "updates": self._updates, "design": self._design()}
        return counters | {
            "descents": self.algorithm.state(),
            "replays": [each.state() for each in self.replays],
        }

    def load(self, state: State) -> None:
        self._frames, self._updates = state["frames"], state["updates"]
        self.algorithm.load(state["descents"])
        for replay, saved in zip(self.replays, state["replays"], strict=True):
            replay.load(saved)


def _rows(column: Array, rows: Ints) -> Array:
    """From [frames, agents, ...], counting through both axes. A mask would be slower."""
    return column.reshape(math.prod(column.shape[:2]), *column.shape[2:]).take(rows, axis=0)
