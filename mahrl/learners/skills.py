"""The skills: a TD3 learner for each, all reading one replay buffer."""

import numpy as np
import torch
from numpy.random import Generator

from mahrl.arrays import Array, Metrics, Parameters, State
from mahrl.errors import RunError
from mahrl.jobs import Result
from mahrl.learners.settings import SkillSettings
from mahrl.learners.td3 import TD3, Batch
from mahrl.optimizer import Optimizer
from mahrl.replay.ring import Ring
from mahrl.spec import Spec

REPLAYED = ("observations", "actions", "skill_rewards", "terminated", "next_observations")
ROWS_AT_ONCE = 16_384  # sampled together, to spread the cost of sampling over several updates


class SkillLearners(Optimizer):
    """Provides "skills" [1, sets * skills, size].

    Every learner learns from any frame, whichever skill acted in it, by its own reward column.
    """

    def __init__(self, settings: SkillSettings, spec: Spec, rng: Generator, device: str) -> None:
        self._settings, self._spec, self._device = settings, spec, device
        prefixes, sets = settings.sets(spec)
        self.names = [prefix + skill.name for prefix in prefixes for skill in spec.skills]
        # Shaped [learners, 1], to broadcast over a batch's rows. A set's agents are adjacent.
        learners = np.arange(len(self.names))[:, None]
        own_set, self._skill = np.divmod(learners, len(spec.skills))
        self._first_agent, self._agents = sets.searchsorted(own_set), np.bincount(sets)[own_set]
        self._first_input = np.array([skill.first_input for skill in spec.skills])[self._skill]

        self.td3 = TD3(settings, len(self.names), spec.skill_inputs, spec.action_size, rng, device)
        self.replay = Ring(settings.buffer)
        self._frames = self._updates = 0
        self._learning: Metrics = {}
        self._use: Metrics = {}

    def ask(self, rng: Generator) -> Parameters:
        return self.champion()

    def champion(self) -> Parameters:
        return {"skills": self.td3.actors.numpy(force=True)[None].copy()}

    def update(self, rng: Generator) -> None:
        settings, self._learning = self._settings, {}
        due = settings.first_updates + int(settings.updates_per_frame * self._frames)
        if not len(self.replay) or due == self._updates:
            return
        at_once = max(ROWS_AT_ONCE // (len(self.names) * settings.batch), 1)
        while count := min(due - self._updates, at_once):
            for batch in self._sample(count, rng):
                q, errors = self.td3.update(batch)
            self._updates += count
            self._review(q, errors)

    def _sample(self, count: int, rng: Generator) -> list[Batch]:
        settings, spec, columns = self._settings, self._spec, self.replay.columns
        shape = (count, len(self.names), settings.batch)
        frame, agent = np.divmod(
            rng.integers(len(self.replay) * self._agents, size=shape), self._agents
        )
        rows = frame * len(spec.agents) + self._first_agent + agent
        inputs = (rows * spec.observation_size + self._first_input)[..., None]
        inputs = inputs + np.arange(spec.skill_inputs)
        rewards = columns["skill_rewards"].take(rows * len(spec.skills) + self._skill)
        going_on = ~columns["terminated"].take(rows)
        arrays = (
            columns["observations"].take(inputs),
            columns["actions"].reshape(-1, spec.action_size).take(rows, axis=0),
            rewards[..., None] * np.float32(settings.reward_scale),
            going_on[..., None] * np.float32(settings.gamma),
            columns["next_observations"].take(inputs),
            rng.standard_normal((*shape, spec.action_size), np.float32),
        )
        tensors = (torch.from_numpy(array).to(self._device).unbind() for array in arrays)
        return list(map(Batch, *tensors))

    def _review(self, q: torch.Tensor, errors: torch.Tensor) -> None:
        values, losses = (
            q.mean(dim=(0, 2, 3)).tolist(),
            errors.square().mean(dim=(0, 2, 3)).tolist(),
        )
        weights = torch.cat([self.td3.actors, *self.td3.critics.split(len(self.names))], dim=1)
        sound = weights.isfinite().all(dim=1).tolist()
        for name, value, loss, finite in zip(self.names, values, losses, sound, strict=True):
            if not (finite and np.isfinite(loss)):
                raise RunError(
                    f"skill {name} has a non-finite loss or weight after {self._updates} updates "
                    f"(loss {loss:g}). Lower the rates or reward_scale under method.skills"
                )
            self._learning |= {f"skill_q/{name}": value, f"skill_loss/{name}": loss}

    def tell(self, result: Result, rng: Generator) -> None:
        self.replay.add({name: result.transitions[name] for name in REPLAYED})
        self._frames += result.frames
        self._use = self._measure_use(result.transitions)

    def _measure_use(self, transitions: dict[str, Array]) -> Metrics:
        """Each agent's share of steps on each skill, and each skill's return.

        A return is the skill's own reward over the steps that one agent used it in one episode.
        """
        agents, skills, learners = self._spec.agents, self._spec.skills, len(self.names)
        frame, agent = np.nonzero(transitions["skill"] >= 0)
        learner = transitions["skill"][frame, agent]
        skill = learner % len(skills)
        use = np.bincount(agent * len(skills) + skill, minlength=len(agents) * len(skills))
        tags = (f"skill_use/{name}/{each.name}" for name in agents for each in skills)
        metrics = dict(zip(tags, (use / len(transitions["skill"])).tolist(), strict=True))

        earned = np.bincount(learner, transitions["skill_rewards"][frame, agent, skill], learners)
        spells = (transitions["episode"][frame] * len(agents) + agent) * learners + learner
        users = np.bincount(np.unique(spells) % learners, minlength=learners)
        for i in np.flatnonzero(users):
            metrics[f"skill_return/{self.names[i]}"] = float(earned[i] / users[i])
        return metrics

    def metrics(self) -> Metrics:
        fill = len(self.replay) / self.replay.capacity
        return self._learning | self._use | {"replay/fill": fill, "replay/updates": self._updates}

    def learned(self) -> Parameters:
        return self.td3.learned()

    def set_learned(self, learned: Parameters) -> None:
        self.td3.set_learned(learned)

    def state(self) -> State:
        counters = {"frames": self._frames, "updates": self._updates}
        return counters | {"td3": self.td3.state(), "replay": self.replay.state()}

    def load(self, state: State) -> None:
        self._frames, self._updates = state["frames"], state["updates"]
        self.td3.load(state["td3"])
        self.replay.load(state["replay"])
