"""Skills that each have an actor and critics of their own."""

import numpy as np

from mahrl.core.arrays import Array, Floats, Metrics, Parameters
from mahrl.core.context import Context
from mahrl.learners.off_policy.ddpg import DDPGLearner
from mahrl.learners.off_policy.learner import Batch, OffPolicyLearner, Task, unstacked
from mahrl.learners.off_policy.sac import SACLearner
from mahrl.learners.off_policy.td3 import TD3Learner
from mahrl.learners.skills.settings import SkillSettings
from mahrl.learners.skills.training import SkillLearners
from mahrl.policies.scaling import ObservationScaler
from mahrl.policies.skills import Skills
from mahrl.replay.ring import Ring

LEARNERS = {"td3": TD3Learner, "ddpg": DDPGLearner, "sac": SACLearner, "random": TD3Learner}


class ActorSkillLearners(SkillLearners):
    """Provides "skills" [1, sets * skills, size]."""

    algorithm: OffPolicyLearner

    def __init__(
        self,
        settings: SkillSettings,
        lower: Skills,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        spec, options = lower.spec, lower.options
        super().__init__(
            settings, lower, spec.skill_names, settings.normalised_skills(spec), scaler, context
        )
        task = Task(settings.build, len(self.names), spec.skill_width, spec.action_size)
        task = task.padded_for(spec, self._sets, each=len(spec.skills))
        if spec.skill_inputs < spec.observation_size:
            padding = (spec.skill_width - spec.skill_inputs) * ~options.reads_all
            task = task._replace(
                padded_inputs=np.tile(padding[: len(spec.skills)], len(self._sets))
            )
        self.algorithm = LEARNERS[str(settings.learner)](settings, task, context)
        self.learning_parts = self.algorithm, self._rewards
        # The distinct places that skills read from; a skill that reads each; each skill's place.
        self._views = np.unique(
            (options.first_input - options.reads_all)[: len(spec.skills)],
            return_index=True,
            return_inverse=True,
        )

    def champion(self) -> Parameters:
        actors, spec = self.algorithm.copy_of("actors"), self._spec
        if self._settings.learner == "sac":  # its means alone make an ordinary skill
            whole = self._settings.build(spec.skill_width, 2 * spec.action_size)
            head = whole.layers(actors)[-1]
            means = head[..., : spec.action_size].reshape(1, len(self.names), -1)
            actors = np.concatenate([actors[..., : -head[0, 0].size], means], axis=2)
        return {"skills": actors}

    def _rows_in_an_update(self) -> int:
        return len(self.names) * self._settings.batch

    def _learn(self, count: int) -> list[Metrics]:
        by_set = [self._sample(replay, count) for replay in self.replays]
        *arrays, ended = (np.concatenate(each, axis=1) for each in zip(*by_set, strict=True))
        arrays[3] = self._scaled(arrays[3], ended)
        report = self.algorithm.learn(unstacked(Batch, tuple(arrays), self._context.device))
        reviews = self.algorithm.review(report, self.names, "skill", "method.skills")
        if not self._scales_rewards:
            return reviews
        values = self._in_domain_units(np.array([metrics["q"] for metrics in reviews]))
        return [each | {"q": q} for each, q in zip(reviews, values.tolist(), strict=True)]

    def _sample(self, replay: Ring, count: int) -> tuple[Array, ...]:
        """A Batch's fields with raw rewards, then terminations; each [count, skills, rows, *].

        All skills get the same steps.
        """
        settings, rng = self._settings, self._context.rng
        shape = (count, len(self._spec.skills), settings.batch)
        taken = self._standardised(self._drawn(replay, count))
        arrays = (
            self._inputs(taken["observations"]),
            np.empty(0, bool),
            taken["actions"],
            taken["skill_rewards"].swapaxes(1, 3),
            ~taken["terminated"][..., None] * np.float32(settings.gamma),
            self._inputs(taken["next_observations"]),
            np.empty(0, bool),
            np.full(1, bool(replay) / settings.batch, np.float32),
            rng.standard_normal((count, 1, settings.batch, self.algorithm.normals), np.float32),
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

    def _adopt(
        self, learned: Parameters, names: list[str], places: list[int], sources: list[int]
    ) -> None:
        own = self.learned()
        for name, array in own.items():  # twin critics add a leading axis
            pretrained = learned[name].reshape(-1, len(names), array.shape[1])
            array.reshape(-1, len(self.names), array.shape[1])[:, places] = pretrained[:, sources]
        self.set_learned(own)
