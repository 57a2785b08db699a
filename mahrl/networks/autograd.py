"""Stacked networks for torch: our kernels on the CPU, torch's own products elsewhere."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor

from mahrl.networks import pieces
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense


def is_compiled(network: Network, weights: Tensor) -> TypeGuard[Dense]:
    """Whether the kernels do the whole network, so that `pullback` needs no autograd."""
    return weights.is_cpu and isinstance(network, Dense) and not network.layer_norm


def forward(network: Network, weights: Tensor, inputs: Tensor) -> Tensor:
    """[networks, rows, outputs] from weights [networks, size] and inputs [stacks, rows, *].

    Network n reads stack n % stacks, so twin critics can share their inputs.
    """
    if not is_compiled(network, weights):
        if isinstance(network, Dense):
            return forward_in_torch(network, weights, inputs)
        inputs = inputs.repeat(len(weights) // len(inputs), 1, 1)
        return advance(network, weights, inputs, inputs[..., :0])[0]
    widths = network.width_array
    if not (weights.requires_grad or inputs.requires_grad):
        return torch.from_numpy(pieces.forward(weights.numpy(), widths, inputs.numpy())[0])
    outputs: Tensor = _Kernels.apply(weights, inputs, widths)  # type: ignore[no-untyped-call]
    return outputs


def advance(
    network: Network, weights: Tensor, inputs: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    """One step's outputs and next memory, from inputs and memory [networks, rows, *]."""

    def apply(part: Dense, own: Tensor, given: Tensor) -> Tensor:
        part.check_inputs(given.shape, inputs.shape[:2])
        return forward(part, own.contiguous(), given)

    owned = zip(network.parts, network.split(weights), strict=True)
    return network([partial(apply, *each) for each in owned], inputs, memory, torch)


def pullback(
    network: Network, weights: Tensor, inputs: Tensor
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`forward`'s outputs, and a function from a loss's slope on them to the weights' gradient.

    On the CPU this spares autograd's bookkeeping.
    """
    if not is_compiled(network, weights):
        return pullback_in_torch(lambda leaf: forward(network, leaf, inputs), weights)
    arrays = np.ascontiguousarray(weights.numpy()), network.width_array
    outputs, traces = pieces.forward(*arrays, inputs.numpy())

    def pull(slope: Tensor) -> Tensor:
        above = slope.numpy().reshape(outputs.shape)
        return torch.from_numpy(pieces.backward(*arrays, traces, above, (True, False))[0])

    return torch.from_numpy(outputs), pull


def pullback_in_torch(
    function: Callable[[Tensor], Tensor], weights: Tensor
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    leaf = weights.detach().requires_grad_()
    outputs = function(leaf)

    def pull(slope: Tensor) -> Tensor:
        # Handing the slope to autograd would make it import sympy, which takes most of a second.
        return torch.autograd.grad((outputs * slope.reshape(outputs.shape)).sum(), leaf)[0]

    return outputs.detach(), pull


def forward_in_torch(network: Dense, weights: Tensor, inputs: Tensor) -> Tensor:
    values = inputs.repeat(len(weights) // len(inputs), 1, 1)
    for depth, layer in enumerate(network.layers(weights)):
        if depth and network.layer_norm:
            values = torch.nn.functional.layer_norm(values, values.shape[2:])
        values = torch.baddbmm(layer[:, -1:], values.relu() if depth else values, layer[:, :-1])
    return values


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, widths: Any) -> Tensor:
        ctx.weights, ctx.widths, ctx.stacks = weights.numpy(force=True), widths, len(inputs)
        outputs, ctx.traces = pieces.forward(ctx.weights, widths, inputs.numpy(force=True))
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        for_weights, for_inputs, _ = ctx.needs_input_grad
        weights, inputs = pieces.backward(
            ctx.weights, ctx.widths, ctx.traces, gradients[0].numpy(), (for_weights, for_inputs)
        )
        if for_inputs and len(inputs) > ctx.stacks:
            inputs = inputs.reshape(-1, ctx.stacks, *inputs.shape[1:]).sum(axis=0)
        return (
            torch.from_numpy(weights) if for_weights else None,
            torch.from_numpy(inputs) if for_inputs else None,
            None,
        )
