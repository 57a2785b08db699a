"""Networks that learn an episode's return from one agent's observation and action in one step."""

import numpy as np
import torch

from mahrl.core.arrays import Doubles, Floats
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Result
from mahrl.learners.models.base import ModelLearner
from mahrl.learners.models.settings import FitnessCriticSettings
from mahrl.networks.autograd import forward
from mahrl.networks.dense import Dense
from mahrl.policies.inputs import encoded_actions, standardised
from mahrl.policies.scaling import Moments, Standardiser
from mahrl.replay.ring import Ring

ROWS_JUDGED_AT_ONCE = 2048
ROUNDING = 1e-12  # of a return, as a share of it


class FitnessCritics(ModelLearner):
    """One for each agent. They learn standardised returns, and provide no parameters."""

    SAVED = ModelLearner.SAVED | {"replay": "_replay", "returns": "_returns.array"}

    def __init__(self, settings: FitnessCriticSettings, spec: Spec, context: Context) -> None:
        self._settings, self._spec = settings, spec
        inputs = spec.observation_size + spec.continuous + spec.options
        self._network = Dense((inputs, *settings.hidden, 1))
        super().__init__([self._network], Groups(spec.agents), context)
        self._side_of = Groups.of_sides(spec).of_agent
        self._replay, self._returns = Ring(settings.buffer), Moments(1, len(Groups.of_sides(spec)))
        self._scaler = Standardiser(spec, self._groups) if settings.normalises(spec) else None
        self.learning_parts = [self._stack, self._scaler] if self._scaler else [self._stack]

    def assign(self, result: Result) -> Doubles:
        """[episodes, agents] Learn from these episodes, then judge them."""
        steps, scored = result.transitions, result.transitions["episode"] < len(result.returns)
        episode, acted = steps["episode"][scored], steps["acted"][scored]
        actions = encoded_actions(self._spec, steps["actions"][scored])
        inputs = np.concatenate([steps["observations"][scored], actions], axis=2)
        returns = result.side_returns[0]
        self._returns.add(returns[None], np.ones((1, len(returns)), bool))
        _, mean, variance = self._returns.array[:, 0, self._side_of]
        if self._scaler:
            self._scaler.add(steps)
        own: Doubles = returns[:, self._side_of]
        varies = variance > (ROUNDING * mean) ** 2
        if not varies.any():  # a critic would only add noise to equal returns
            return own
        shuffled = self._context.rng.permutation(len(episode))[: self._replay.capacity]
        earned = returns[episode] if self._spec.sides else result.returns[episode]
        table = {"inputs": inputs, "acted": acted, "returns": earned}
        self._replay.add({name: column[shuffled] for name, column in table.items()})
        self._learn(mean, np.where(varies, variance, 1) ** 0.5)

        values = mean + variance**0.5 * self._values(inputs).astype(float)
        starts = np.flatnonzero(np.diff(episode, prepend=-1))
        counts = np.add.reduceat(acted, starts, dtype=int)
        if self._settings.aggregate == "max":
            judged = np.maximum.reduceat(np.where(acted, values, -np.inf), starts)
        else:
            judged = np.add.reduceat(values * acted, starts) / counts.clip(min=1)
        return np.where(counts > 0, judged, own)

    def _learn(self, mean: Doubles, deviation: Doubles) -> None:
        """They are [agents], of each one's side's return."""
        settings, columns, context = self._settings, self._replay.columns, self._context
        for rows in context.rng.integers(
            len(self._replay), size=(settings.updates, settings.batch)
        ):
            seen = self._standard(columns["inputs"][rows])
            returns = columns["returns"][rows].reshape(len(rows), -1)[:, self._side_of]
            targets = ((returns - mean) / deviation)[..., None]
            inputs, acted, wanted = (
                self._by_agent(each) for each in (seen, columns["acted"][rows, :, None], targets)
            )
            errors = (forward(self._network, self._leaf, inputs) - wanted) * acted
            self._minimise(errors.square().mean(dim=1), settings.rate)
        losses = errors.square().mean(dim=(1, 2)).tolist()
        self._stack.check(self._groups.names, losses, "the fitness critic of", "method.credit")
        self._metrics = self._by_group("fitness_critic_loss", losses)

    def _values(self, inputs: Floats) -> Floats:
        """[frames, agents] from [frames, agents, *]."""
        pieces = self._by_agent(self._standard(inputs)).split(ROWS_JUDGED_AT_ONCE, dim=1)
        values = torch.cat([forward(self._network, self._weights, each) for each in pieces], dim=1)
        return values[..., 0].T.numpy(force=True)

    def _standard(self, inputs: Floats) -> Floats:
        """For inputs [frames, agents, *], which start with the observation."""
        if not self._scaler:
            return inputs
        seen, actions = np.split(inputs, [self._spec.observation_size], axis=2)
        return np.concatenate([standardised(seen, self._scaler.scales), actions], axis=2)

    def _by_agent(self, column: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(column).to(self._context.device, torch.float32).transpose(0, 1)
