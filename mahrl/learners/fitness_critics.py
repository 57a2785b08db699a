"""Networks that learn an episode's return from one agent's observation and action in one step."""

import numpy as np
import torch

from mahrl.arrays import Doubles, Floats, Metrics, Parameters, State
from mahrl.context import Context
from mahrl.jobs import Result
from mahrl.learners.actions import Actions
from mahrl.learners.descent import Adam
from mahrl.learners.learner import Stack
from mahrl.learners.scaling import Moments
from mahrl.learners.settings import FitnessCriticSettings
from mahrl.networks.autograd import forward, pullback
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.replay.ring import Ring
from mahrl.spec import Spec

ROWS_JUDGED_AT_ONCE = 2048


class FitnessCritics(Stack, Optimizer):
    """One for each agent. They learn standardised returns, and provide no parameters."""

    def __init__(self, settings: FitnessCriticSettings, spec: Spec, context: Context) -> None:
        super().__init__(context)
        self._settings, self._names = settings, list(spec.agents)
        self._actions = Actions(spec.continuous, spec.choices, "cpu")
        self._network = Dense((spec.observation_size + self._actions.width, *settings.hidden, 1))
        self._weights = self.own("critics", self._network.draw(len(spec.agents), context.rng))
        self.descents["critics"] = Adam(self._weights)
        self._replay, self._returns = Ring(settings.buffer), Moments(1, 1)
        self._losses: list[float] = []

    def assign(self, result: Result) -> Doubles:
        """[episodes, agents] Learn from these episodes, then judge them."""
        steps, scored = result.transitions, result.transitions["episode"] < len(result.returns)
        episode, acted = steps["episode"][scored], steps["acted"][scored]
        actions = self._actions.encoded(torch.from_numpy(steps["actions"][scored])).numpy()
        inputs = np.concatenate([steps["observations"][scored], actions], axis=2)
        self._returns.add(result.returns[None, :, None], np.ones((1, len(result.returns)), bool))
        _, mean, variance = self._returns.array.ravel().tolist()
        if variance < 1e-12:  # a critic would only add noise to returns that are all the same
            return result.returns[:, None]
        shuffled = self._context.rng.permutation(len(episode))[: self._replay.capacity]
        table = {"inputs": inputs, "acted": acted, "returns": result.returns[episode]}
        self._replay.add({name: column[shuffled] for name, column in table.items()})
        self._learn(mean, variance**0.5)

        values = mean + variance**0.5 * self._values(inputs).astype(float)
        starts = np.flatnonzero(np.diff(episode, prepend=-1))
        counts = np.add.reduceat(acted, starts, dtype=int)
        if self._settings.aggregate == "max":
            judged = np.maximum.reduceat(np.where(acted, values, -np.inf), starts)
        else:
            judged = np.add.reduceat(values * acted, starts) / counts.clip(min=1)
        return np.where(counts > 0, judged, result.returns[:, None])

    def _learn(self, mean: float, deviation: float) -> None:
        settings, columns, context = self._settings, self._replay.columns, self._context
        for rows in context.rng.integers(
            len(self._replay), size=(settings.updates, settings.batch)
        ):
            targets = (columns["returns"][rows, None, None] - mean) / deviation
            inputs, acted, wanted = (
                self._by_agent(each)
                for each in (columns["inputs"][rows], columns["acted"][rows, :, None], targets)
            )
            values, pull = pullback(self._network, self._weights, inputs)
            errors = (values - wanted) * acted
            gradient = pull(errors * (2 / settings.batch))
            self.descents["critics"].step(gradient, context.now(settings.rate))
        self._losses = errors.square().mean(dim=(1, 2)).tolist()
        self.check(self._names, self._losses, "the fitness critic of", "method.credit")

    def _values(self, inputs: Floats) -> Floats:
        """[frames, agents] from [frames, agents, *]."""
        pieces = self._by_agent(inputs).split(ROWS_JUDGED_AT_ONCE, dim=1)
        values = torch.cat([forward(self._network, self._weights, each) for each in pieces], dim=1)
        return values[..., 0].T.numpy(force=True)

    def _by_agent(self, column: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(column).to(self._context.device, torch.float32).transpose(0, 1)

    def tell(self, result: Result) -> None:
        """It has already heard, through `assign`."""

    def champion(self) -> Parameters:
        return {}

    def metrics(self) -> Metrics:
        pairs = zip(self._names, self._losses, strict=False)
        return {f"fitness_critic_loss/{name}": loss for name, loss in pairs}

    def state(self) -> State:
        return super().state() | {"replay": self._replay.state(), "returns": self._returns.array}

    def load(self, state: State) -> None:
        super().load(state)
        self._replay.load(state["replay"])
        self._returns.array = state["returns"]
