"""The skills: a learner for each, all reading one replay buffer."""

import numpy as np

from mahrl.core.arrays import Array, Floats, Ints, Metrics, Parameters, State
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.errors import InputError, suggest
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.learners.off_policy.ddpg import DDPGLearner
from mahrl.learners.off_policy.learner import ROWS_AT_ONCE, Batch, OffPolicyLearner, Task, unstacked
from mahrl.learners.off_policy.sac import SACLearner
from mahrl.learners.off_policy.td3 import TD3Learner
from mahrl.learners.skills.settings import SkillSettings
from mahrl.optimizer import Archive, CompositeOptimizer
from mahrl.plans import ExtraTeam
from mahrl.policies.inputs import standardised
from mahrl.policies.options import Options
from mahrl.policies.scaling import ObservationScaler
from mahrl.replay.ring import Ring

REPLAYED = ("observations", "actions", "skill_rewards", "terminated", "next_observations")
LEARNERS = {"td3": TD3Learner, "ddpg": DDPGLearner, "sac": SACLearner, "random": TD3Learner}


class SkillLearners(CompositeOptimizer):
    """Provides "skills" [1, sets * skills, size].

    Every learner learns from any step of its set's agents, whichever skill acted in it, by its own
    reward column.
    """

    def __init__(
        self,
        settings: SkillSettings,
        spec: Spec,
        options: Options,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        self._settings, self._spec, self._options, self._context = settings, spec, options, context
        self._sets = Groups.sharing(spec, settings.shared_by)
        self.names = [
            f"{each}/{skill}".lstrip("/") for each in self._sets.names for skill in spec.skill_names
        ]
        task = Task(settings.build, len(self.names), spec.skill_width, spec.action_size)
        task = task.padded_for(spec, self._sets, each=len(spec.skills))
        if spec.skill_inputs < spec.observation_size:
            padding = (spec.skill_width - spec.skill_inputs) * ~options.reads_all
            task = task._replace(
                padded_inputs=np.tile(padding[: len(spec.skills)], len(self._sets))
            )
        self._scaler, self._rewards = scaler, settings.reward_scaler(spec, len(self.names))
        self._scales_rewards = settings.normalises_rewards(spec)
        self._is_scaled = np.tile(settings.normalised_skills(spec), len(self._sets))
        self.algorithm: OffPolicyLearner = LEARNERS[settings.learner](settings, task, context)
        self.learning_parts = self.algorithm, self._rewards
        self.replays = [Ring(settings.buffer * agents) for agents in self._sets.sizes.tolist()]
        # The distinct places that skills read from; a skill that reads each; each skill's place.
        self._views = np.unique(
            (options.first_input - options.reads_all)[: len(spec.skills)],
            return_index=True,
            return_inverse=True,
        )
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
        return [ExtraTeam({"forced_skill": turn}) for turn in turns % len(self._spec.skills)]

    def champion(self) -> Parameters:
        actors, spec = self.algorithm.copy_of("actors"), self._spec
        if self._settings.learner == "sac":  # its means alone make an ordinary skill
            whole = self._settings.build(spec.skill_width, 2 * spec.action_size)
            head = whole.layers(actors)[-1]
            means = head[..., : spec.action_size].reshape(1, len(self.names), -1)
            actors = np.concatenate([actors[..., : -head[0, 0].size], means], axis=2)
        return {"skills": actors}

    def update(self) -> None:
        settings, self._learning = self._settings, {}
        early = settings.first_updates * min(self._frames / settings.first_frames, 1)
        due = int(early + settings.updates_per_frame * self._frames)
        if self.frozen or not any(self.replays):
            return
        at_once = max(ROWS_AT_ONCE // (len(self.names) * settings.batch), 1)
        while count := min(due - self._updates, at_once):
            by_set = [self._sample(replay, count) for replay in self.replays]
            *arrays, ended = (np.concatenate(each, axis=1) for each in zip(*by_set, strict=True))
            rewards = self._rewards(arrays[3].swapaxes(0, 1), ended.swapaxes(0, 1)).swapaxes(0, 1)
            rewards = np.where(self._is_scaled[:, None, None], rewards, arrays[3])
            arrays[3] = np.multiply(rewards, settings.reward_scale, dtype=np.float32)
            report = self.algorithm.learn(unstacked(Batch, tuple(arrays), self._context.device))
            self._updates += count
            reviews = self.algorithm.review(report, self.names, "skill", "method.skills")
            if self._scales_rewards:
                self._restate(reviews)
            for name, metrics in zip(self.names, reviews, strict=True):
                self._learning |= {
                    f"skill_{metric}/{name}": value for metric, value in metrics.items()
                }

    def _restate(self, reviews: list[Metrics]) -> None:
        """Put their values into the domain's units, as of an episode's start."""
        values = np.array([metrics["q"] for metrics in reviews]) / self._settings.reward_scale
        raw = self._rewards.raw_returns(values, np.zeros(len(values)))
        raw = np.where(self._is_scaled, raw, values)
        for metrics, value in zip(reviews, raw.tolist(), strict=True):
            metrics["q"] = value

    def _sample(self, replay: Ring, count: int) -> tuple[Array, ...]:
        """A Batch's fields with raw rewards, then terminations; each [count, skills, rows, *].

        All skills get the same steps.
        """
        settings, rng = self._settings, self._context.rng
        shape = (count, len(self._spec.skills), settings.batch)
        rows = rng.integers(max(len(replay), 1), size=(count, 1, settings.batch))
        taken = {name: column.take(rows, axis=0) for name, column in replay.columns.items()}
        if self._scaler:
            scales = self._scaler.scales[:, taken["agents"]]
            for name in ("observations", "next_observations"):
                taken[name] = standardised(taken[name], scales)
        arrays = (
            self._inputs(taken["observations"]),
            np.empty(0, bool),
            taken["actions"],
            taken["skill_rewards"].swapaxes(1, 3),
            ~taken["terminated"][..., None] * np.float32(settings.gamma),
            self._inputs(taken["next_observations"]),
            np.empty(0, bool),
            np.full(1, bool(replay) / settings.batch, np.float32),
            rng.standard_normal((*rows.shape, self.algorithm.normals), np.float32),
            taken["terminated"][..., None],
        )
        return tuple(np.broadcast_to(each, (*shape, each.shape[-1])) for each in arrays)

    def _inputs(self, observations: Floats) -> Floats:
        """What each skill sees of observations [count, 1, rows, size]."""
        spec, (count, _, rows, _) = self._spec, observations.shape
        (_, skills, shared), focuses = self._views, self._settings.focuses(spec)
        flat, only = observations.reshape(1, count * rows, -1), np.zeros(1, np.int64)
        seen = [
            self._options.inputs(flat, np.full(flat.shape[:2], skill), only, focuses)
            for skill in skills
        ]
        return np.reshape(seen, (len(skills), count, rows, -1)).swapaxes(0, 1).take(shared, axis=1)

    def tell(self, result: Result) -> None:
        transitions = result.transitions
        for number, replay in enumerate([] if self.frozen else self.replays):
            rows = np.flatnonzero(transitions["acted"] & (self._sets.of_agent == number))
            whose = {"agents": rows % len(self._spec.agents)} if self._scaler else {}
            replay.add({name: _rows(transitions[name], rows) for name in REPLAYED} | whose)
        if self._scaler:  # frozen skills must go on seeing things alike
            self._scaler.frozen = self.frozen
        if self._scales_rewards and not self.frozen:
            self._measure_rewards(transitions)
        self._frames += result.frames
        self._use = self._measure_use(transitions)

    def _measure_rewards(self, transitions: Table) -> None:
        steps = {name: transitions[name] for name in ("acted", "terminated", "next_times")}
        streams = self._sets.streams(steps, 1)
        streams = {name: each.repeat(len(self._spec.skills), 0) for name, each in streams.items()}
        rewards = np.moveaxis(self._sets.stack(transitions["skill_rewards"], 1), 3, 1)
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
        learner = self._sets.of_agent[agent] * skills + skill
        earned = np.bincount(learner, transitions["skill_rewards"][frame, agent, skill], learners)
        spells = (transitions["episode"][frame] * len(agents) + agent) * learners + learner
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
        learned = self.learned()
        for name, array in learned.items():  # twin critics add a leading axis
            pretrained = loop["learned"]["skills"][name].reshape(
                -1, len(design["names"]), array.shape[1]
            )
            array.reshape(-1, len(self.names), array.shape[1])[:, places] = pretrained[:, sources]
        self.set_learned(learned)
        if self._scaler:
            each, moments = len(self._spec.skills), loop["learned"]["scaler"]["moments"]
            if moments.shape[2] != self._spec.observation_size:
                raise InputError("method.skills.source: its observations are of another size")
            source_sets = np.array(sources) // (len(design["names"]) // moments.shape[1])
            own = self._scaler.learned()["moments"].copy()
            own[:, np.array(places) // each] = moments[:, source_sets]
            self._scaler.set_learned({"moments": own})

    def _matches(self, theirs: list[str]) -> tuple[list[int], list[int]]:
        """Which learners have a counterpart in the source, and where each is."""
        places, sources = [], []
        for place, name in enumerate(self.names):
            skill = self._spec.skill_names[place % len(self._spec.skills)]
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
    return column.reshape(-1, *column.shape[2:]).take(rows, axis=0)
