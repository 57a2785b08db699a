"""A network for each learner, with their weights and optimizer."""

from collections.abc import Callable
from typing import cast

from mahrl.errors import RunError
from mahrl.learners.common.backend import Tensor, autograd, optimizers
from mahrl.learners.common.distributions import joined
from mahrl.learners.common.trainable import gradient, leaf
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense


class Model:
    """Call it on inputs [learners, rows, *], which it joins. `twins` add an axis to its outputs."""

    def __init__(
        self,
        network: Network,
        weights: Tensor,
        twins: int | None,
        optimizer: optimizers.GradientOptimizer | None = None,
    ) -> None:
        self.network, self.weights, self.twins, self.optimizer = network, weights, twins, optimizer
        self._leaf = leaf(weights) if optimizer else weights

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self._outputs(self._leaf, inputs)

    def frozen(self, *inputs: Tensor) -> Tensor:
        """The same outputs, whose gradient reaches only the inputs."""
        return self._outputs(self.weights, inputs)

    def first_twin(self) -> Model:
        return Model(self.network, self.weights[: len(self.weights) // (self.twins or 1)], None)

    def _outputs(self, weights: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        return self._by_twin(autograd.forward(self.network, weights, joined(inputs)))

    def _by_twin(self, outputs: Tensor) -> Tensor:
        return outputs.view(self.twins, -1, *outputs.shape[1:]) if self.twins else outputs

    def vjp(self, *inputs: Tensor, to_last: bool = False) -> tuple[Tensor, Callable[..., Tensor]]:
        """`autograd.vjp`, back to the weights, or to the last of the inputs."""
        outputs, back = autograd.vjp(
            cast(Dense, self.network), self.weights, joined(inputs), to_last
        )
        width = inputs[-1].shape[2]
        return self._by_twin(outputs), (lambda on: back(on)[..., -width:]) if to_last else back

    def minimise(self, losses: Tensor, rate: float) -> None:
        """Take one step down the gradient of their sum."""
        if losses.dim() and losses.shape[-1] > 1:  # most likely, two shapes were broadcast
            raise RunError(f"losses should have the shape [..., 1], not {list(losses.shape)}")
        self.step(gradient(losses, self._leaf), rate)

    def step(self, gradient: Tensor, rate: float) -> None:
        assert self.optimizer
        self.optimizer.step(gradient, rate)

    @property
    def steps(self) -> int:
        return self.optimizer.steps if self.optimizer else 0

    def follow(self, model: Model, tau: float) -> None:
        """Move this target network so much of the way to the model."""
        self.weights.lerp_(model.weights, tau)
