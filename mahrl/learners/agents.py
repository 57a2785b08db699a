"""What on-policy and off-policy learning for a team's agents have in common."""

from mahrl.arrays import Array, Floats, Metrics, Parameters, State
from mahrl.context import Context
from mahrl.jobs import Result, Table
from mahrl.learners.learner import Stack
from mahrl.learners.scaling import ObservationScaler, RewardScaler
from mahrl.learners.settings import AgentLearnerSettings
from mahrl.optimizer import Optimizer
from mahrl.spec import Spec


class AgentLearners(Optimizer):
    """Provides "members" [1, groups, size]: a learner for each agent, or for each type."""

    stack: Stack

    def __init__(
        self,
        settings: AgentLearnerSettings,
        spec: Spec,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        self.spec, self.context, self.groups = spec, context, settings.groups(spec)
        self._envs, self._inputs, self._scaler = settings.envs, settings.inputs(spec), scaler
        self._reward_scaler = (
            RewardScaler(len(self.groups), settings.gamma) if settings.normalise_rewards else None
        )
        self._figures: list[Metrics] = []

    def streams(self, result: Result) -> Table:
        """The segment's columns [groups, steps, streams, ...]."""
        streams = self.groups.streams(result.transitions, self._envs)
        if self._reward_scaler:
            self._reward_scaler.add(streams)
        return streams

    def inputs(self, observations: Floats, times: Array) -> Floats:
        """The networks' inputs, for observations [groups, *, *, size] and times [groups, *, *]."""
        scaler = self._scaler.moments.scaler()[:, :, None, None] if self._scaler else None
        return self._inputs(observations, times[..., None], scaler)

    def scaled(self, rewards: Array) -> Array:
        """For rewards [groups, *, *]."""
        return self._reward_scaler(rewards) if self._reward_scaler else rewards

    def metrics(self) -> Metrics:
        return {
            f"{figure}/{name}": value
            for name, figures in zip(self.groups.names, self._figures, strict=False)
            for figure, value in figures.items()
        }

    def learned(self) -> Parameters:
        return self.stack.learned()

    def set_learned(self, learned: Parameters) -> None:
        self.stack.set_learned(learned)

    def state(self) -> State:
        rewards = self._reward_scaler.state() if self._reward_scaler else None
        return {"descents": self.stack.state(), "reward_scaler": rewards}

    def load(self, state: State) -> None:
        self.stack.load(state["descents"])
        if self._reward_scaler:
            self._reward_scaler.load(state["reward_scaler"])
