"""Learns forward dynamics and rewards, and scores them on each segment before it learns from it."""

from typing import cast

import numpy as np
import torch

from mahrl.core.arrays import Array, Flags, Metrics, Parameters
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.learners.common.trainable import by_hand
from mahrl.learners.models.base import ModelLearner
from mahrl.learners.models.dynamics import Dynamics
from mahrl.learners.models.settings import USUAL_BUFFER, USUAL_HORIZON, ForwardModelSettings
from mahrl.networks.autograd import forward, vjp
from mahrl.networks.dense import Dense
from mahrl.policies.scaling import Moments
from mahrl.replay.planes import Planes
from mahrl.replay.streams import StreamReplay

FARTHEST = 1e12  # keeps a poor model's drift finite


def clipped(errors: torch.Tensor, huber: float | None) -> torch.Tensor:
    """Of errors [groups, rows, *], those of the observation, which lead, are cut at `huber`."""
    near = errors.detach().clone()
    near[..., :-1].clamp_(-(huber or np.inf), huber or np.inf)
    return near


def _fit_by_hand(model: ForwardModel, *columns: torch.Tensor) -> torch.Tensor:
    (inputs, targets, counted), settings = columns, model._settings
    passes = [vjp(cast(Dense, each), own, inputs) for each, own in model._owned(model._weights)]
    errors = (torch.cat([outputs for outputs, _ in passes], dim=2) - targets) * counted
    above = clipped(errors, settings.huber).mul_(2 / settings.batch).tensor_split([-1], dim=2)
    gradient = torch.cat([back(on) for (_, back), on in zip(passes, above, strict=True)], dim=1)
    model._stack.optimizers["weights"].step(gradient, model._context.now(settings.rate))
    return errors


class ForwardModel(ModelLearner):
    """One for each group. Results hold `envs` runs of steps; `shared` is a learner's replay."""

    SAVED = ModelLearner.SAVED | {"frames": "_frames", "updates": "_updates", "replay": "_own"}

    def __init__(
        self,
        settings: ForwardModelSettings,
        spec: Spec,
        groups: Groups,
        context: Context,
        envs: int = 1,
        warmup: int = 0,
        shared: StreamReplay | None = None,
    ) -> None:
        self._settings, self._spec, self._networks = settings, spec, settings.networks(spec)
        super().__init__(self._networks, groups, context)
        self.uses_autograd = not self._weights.is_cpu
        self._envs, self._warmup, self._planes = envs, warmup, Planes(spec)
        steps = -(-(settings.buffer or USUAL_BUFFER) // envs)
        self._replay = shared or StreamReplay(len(groups), envs * groups.members.shape[1], steps)
        self._own = self._replay if shared is None else None
        self._moments = Moments(len(groups), 2 * spec.observation_size + 1)
        self._scaler = self._moments.scaler()  # as of its last update, which its weights fit
        self._frames = self._updates = 0

    def _dynamics(self) -> Dynamics:
        weights = self._weights.numpy(force=True)
        return Dynamics(self._spec, self._groups, self._networks, weights, self._scaler)

    def tell(self, result: Result) -> None:
        streams = self._groups.streams(result.transitions, self._envs)
        self._metrics = self._errors(streams)
        seen = streams["observations"], streams["next_observations"], streams["rewards"]
        self._moments.add(_rows(Dynamics.columns(*seen)), _rows(streams["acted"]))
        if self._own:
            self._replay.add(self._planes.packed(streams | {"domain_rewards": streams["rewards"]}))
        self._frames += result.frames

    def _errors(self, streams: Table) -> Metrics:
        """Medians, of the length of the error in an observation."""
        model, acted = self._dynamics(), _rows(streams["acted"])
        before, actions, after = (
            _rows(streams[name]).astype(np.float32)
            for name in ("observations", "actions", "next_observations")
        )
        expected, rewards = model.step(before, actions)
        return (
            self._medians("one_step", expected - after, acted)
            | self._medians("no_change", before - after, acted)
            | self._medians("reward", (rewards - _rows(streams["rewards"]))[..., None], acted)
            | self._medians("many_step", *self._drift(model, streams))
        )

    def _drift(self, model: Dynamics, streams: Table) -> tuple[Array, Flags]:
        """The errors after stretches on its own predictions; which lie within one episode."""
        steps = streams["acted"].shape[1]
        horizon = min(self._settings.horizon or USUAL_HORIZON, steps)

        def at(name: str, step: int) -> Array:
            return _rows(streams[name][:, step : steps - steps % horizon : horizon])

        seen, whole = at("observations", 0), at("acted", 0).copy()
        for step in range(horizon):
            seen = model.step(seen, at("actions", step))[0].clip(-FARTHEST, FARTHEST)
            whole &= at("acted", step) & (at("next_times", step) > step)
        return seen - at("next_observations", horizon - 1), whole

    def _medians(self, name: str, errors: Array, counted: Flags) -> Metrics:
        sizes = np.linalg.norm(errors, axis=2)
        return {
            f"model_{name}_error/{group}": np.median(own[rows]).item()
            for group, own, rows in zip(self._groups.names, sizes, counted, strict=True)
            if rows.any()
        }

    def update(self) -> None:
        settings, since = self._settings, self._frames - self._warmup
        due = int(settings.pretraining + settings.updates_per_frame * since)
        if not self._frames or since < 0 or due == self._updates:
            return
        self._scaler = self._moments.scaler()
        model = self._dynamics()
        for _ in range(due - self._updates):
            errors = self._learn(model)
        self._updates, losses = due, errors.square().mean(dim=(1, 2)).tolist()
        self._stack.check(self._groups.names, losses, "the model of", "method.forward_model")

    def _learn(self, model: Dynamics) -> torch.Tensor:
        """One step on the squared errors of standardised targets, which it returns."""
        settings, context, size = self._settings, self._context, self._spec.observation_size
        rows = context.rng.integers(
            len(self._replay.ring), size=(len(self._groups), settings.batch)
        )
        names = "observations", "next_observations", "domain_rewards", "actions", "acted"
        *seen, actions, acted = (self._replay.take(name, rows) for name in names)
        mean, scale = model.scaler[:, :, None, size:]
        arrays = model.inputs(seen[0], actions), (model.columns(*seen)[..., size:] - mean) * scale
        # What has never varied, such as padding, is predicted by its mean alone.
        inputs, targets, counted = (
            torch.from_numpy(each).to(context.device)
            for each in (*arrays, acted[..., None] & (scale > 0))
        )
        return self._fit(inputs, targets, counted)

    @by_hand(_fit_by_hand)
    def _fit(
        self, inputs: torch.Tensor, targets: torch.Tensor, counted: torch.Tensor
    ) -> torch.Tensor:
        outputs = [forward(each, own, inputs) for each, own in self._owned(self._leaf)]
        errors = (torch.cat(outputs, dim=2) - targets) * counted
        near = clipped(errors, self._settings.huber)
        huber_loss = near * (2 * errors - near)  # the squared error, where `near` is not cut
        self._minimise(huber_loss.mean(dim=1), self._settings.rate)
        return errors.detach()

    def learned(self) -> Parameters:
        return super().learned() | {"scaler": self._scaler, "moments": self._moments.array}  # type: ignore[return-value]

    def set_learned(self, learned: Parameters) -> None:
        super().set_learned(learned)
        self._scaler, self._moments.array = learned["scaler"], learned["moments"].astype(float)


def _rows(column: Array) -> Array:
    """[groups, rows, ...] from [groups, steps, streams, ...]."""
    groups, steps, streams, *rest = column.shape
    return column.reshape(groups, steps * streams, *rest)
