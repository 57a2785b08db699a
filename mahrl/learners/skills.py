"""The skills: a TD3 learner for each, all reading one replay buffer."""

import numpy as np

from mahrl.arrays import Array, Metrics, Parameters, State
from mahrl.context import Context
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.learners.deterministic import TD3
from mahrl.learners.learner import ROWS_AT_ONCE, as_batches
from mahrl.learners.settings import SkillSettings
from mahrl.optimizer import Optimizer
from mahrl.replay.ring import Ring
from mahrl.spec import Spec

REPLAYED = ("observations", "actions", "skill_rewards", "terminated", "next_observations")


class SkillLearners(Optimizer):
    """Provides "skills" [1, sets * skills, size].

    Every learner learns from any step of its set's agents, whichever skill acted in it, by its own
    reward column.
    """

    def __init__(self, settings: SkillSettings, spec: Spec, context: Context) -> None:
        self._settings, self._spec, self._context = settings, spec, context
        self._sets = Groups.sharing(spec, settings.shared_by)
        self.names = [
            f"{each}/{skill.name}".lstrip("/") for each in self._sets.names for skill in spec.skills
        ]
        self.td3 = TD3(settings, len(self.names), spec.skill_inputs, spec.action_size, context)
        self.replays = [Ring(settings.buffer * agents) for agents in self._sets.sizes.tolist()]
        self._frames = self._updates = 0
        self._learning: Metrics = {}
        self._use: Metrics = {}

    def ask(self) -> Parameters:
        return self.champion() | self.td3.exploration()

    def champion(self) -> Parameters:
        return {"skills": self.td3.copy_of("actors")}

    def update(self) -> None:
        settings, self._learning = self._settings, {}
        due = settings.first_updates + int(settings.updates_per_frame * self._frames)
        if not any(self.replays):
            return
        at_once = max(ROWS_AT_ONCE // (len(self.names) * settings.batch), 1)
        while count := min(due - self._updates, at_once):
            by_set = [self._sample(replay, count) for replay in self.replays]
            arrays = tuple(np.concatenate(each, axis=1) for each in zip(*by_set, strict=True))
            for batch in as_batches(arrays, self._context.device):
                report = self.td3.update(batch)
            self._updates += count
            reviews = self.td3.review(report, self.names, "skill", "method.skills")
            for name, figures in zip(self.names, reviews, strict=True):
                self._learning |= {
                    f"skill_{figure}/{name}": value for figure, value in figures.items()
                }

    def _sample(self, replay: Ring, count: int) -> tuple[Array, ...]:
        """A Batch's fields, each [count, skills, rows, *]."""
        settings, spec, columns, rng = self._settings, self._spec, replay.columns, self._context.rng
        shape = (count, len(spec.skills), settings.batch, 1)
        rows = rng.integers(max(len(replay), 1), size=shape)
        first_input = np.array([[[skill.first_input]] for skill in spec.skills])
        inputs = rows * spec.observation_size + first_input + np.arange(spec.skill_inputs)
        own_reward = rows * len(spec.skills) + np.arange(len(spec.skills))[:, None, None]
        return (
            columns["observations"].take(inputs),
            columns["actions"].take(rows[..., 0], axis=0),
            columns["skill_rewards"].take(own_reward) * np.float32(settings.reward_scale),
            ~columns["terminated"].take(rows) * np.float32(settings.gamma),
            columns["next_observations"].take(inputs),
            np.empty((*shape[:3], 0), bool),
            np.full(shape, bool(replay) / settings.batch, np.float32),
            rng.standard_normal((*shape[:3], spec.action_size), np.float32),
        )

    def tell(self, result: Result) -> None:
        transitions = result.transitions
        for number, replay in enumerate(self.replays):
            rows = transitions["acted"] & (self._sets.of_agent == number)
            replay.add({name: transitions[name][rows] for name in REPLAYED})
        self._frames += result.frames
        self._use = self._measure_use(transitions)

    def _measure_use(self, transitions: Table) -> Metrics:
        """Each agent's share of steps on each skill, and each skill's return.

        A return is the skill's own reward over the steps that one agent used it in one episode.
        """
        agents, skills, learners = self._spec.agents, self._spec.skills, len(self.names)
        frame, agent = np.nonzero(transitions["acted"] & (transitions["skill"] >= 0))
        learner = transitions["skill"][frame, agent]
        skill = learner % len(skills)
        use = np.bincount(agent * len(skills) + skill, minlength=len(agents) * len(skills))
        steps = transitions["acted"].sum(axis=0).clip(min=1).repeat(len(skills))
        tags = (f"skill_use/{name}/{each.name}" for name in agents for each in skills)
        metrics = dict(zip(tags, (use / steps).tolist(), strict=True))

        earned = np.bincount(learner, transitions["skill_rewards"][frame, agent, skill], learners)
        spells = (transitions["episode"][frame] * len(agents) + agent) * learners + learner
        users = np.bincount(np.unique(spells) % learners, minlength=learners)
        for i in np.flatnonzero(users):
            metrics[f"skill_return/{self.names[i]}"] = float(earned[i] / users[i])
        return metrics

    def metrics(self) -> Metrics:
        fill = sum(map(len, self.replays)) / sum(replay.capacity for replay in self.replays)
        return self._learning | self._use | {"replay/fill": fill, "replay/updates": self._updates}

    def learned(self) -> Parameters:
        return self.td3.learned()

    def set_learned(self, learned: Parameters) -> None:
        self.td3.set_learned(learned)

    def state(self) -> State:
        counters = {"frames": self._frames, "updates": self._updates}
        return counters | {
            "td3": self.td3.state(),
            "replays": [each.state() for each in self.replays],
        }

    def load(self, state: State) -> None:
        self._frames, self._updates = state["frames"], state["updates"]
        self.td3.load(state["td3"])
        for replay, saved in zip(self.replays, state["replays"], strict=True):
            replay.load(saved)
