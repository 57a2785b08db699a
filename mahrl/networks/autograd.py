"""Stacked networks for torch: our kernels on the CPU, torch's own products elsewhere."""

from collections.abc import Callable
from itertools import islice, repeat
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import torch
from torch import Tensor

from mahrl.networks.base import Network
from mahrl.networks.convolution import Convolution
from mahrl.networks.cpu import pieces
from mahrl.networks.cpu.graph_pieces import in_pieces
from mahrl.networks.cpu.gru import UnrolledGRU
from mahrl.networks.cpu.kernels import LEAST_HALVED
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent


class Use(NamedTuple):
    """One application of a layer. Its outputs are those before any ReLU."""

    part: Dense
    inputs: Tensor
    outputs: Tensor


class _Layer(NamedTuple):
    matrix: Tensor  # [networks, inputs * outputs]
    bias: Tensor
    uses: list[Use] | None


def is_compiled(network: Network, weights: Tensor) -> TypeGuard[Dense]:
    """Whether the kernels do the whole network."""
    return weights.is_cpu and isinstance(network, Dense) and not network.layer_norm


def forward(network: Network, weights: Tensor, inputs: Tensor) -> Tensor:
    """[networks, rows, outputs] from weights [networks, size] and inputs [stacks, rows, *].

    Network n reads stack n % stacks, so twin critics can share their inputs.
    """
    if not is_compiled(network, weights):
        if isinstance(network, Dense):
            return forward_in_torch(network, weights, inputs)
        inputs = _for_each(weights, inputs)
        return advance(network, weights, inputs, inputs[..., :0])[0]
    if not (weights.requires_grad or inputs.requires_grad):
        return torch.from_numpy(pieces.forward(network, weights.numpy(), inputs.numpy())[0])
    outputs: Tensor = _Kernels.apply(weights, inputs, network)
    return outputs


def advance(
    network: Network, weights: Tensor, inputs: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    """One step's outputs and next memory, from inputs and memory [networks, rows, *]."""
    encoded = encode(network, weights, inputs)
    return network.recur(bound(network, weights), encoded, memory, torch)


def unrolled(
    network: Network, weights: Tensor, inputs: Tensor, starts: Tensor, acted: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    """The outputs and memory after each step, from the first `memory` [networks, streams, *].

    The others are [networks, steps * streams, *]. Memory is blank where an episode `starts`.
    """
    parts, outputs, memories = bound(network, weights), [], []
    if type(network) is Recurrent and network.cell == "gru" and weights.is_cpu:
        steps = encode(network, weights, inputs), starts, acted, memory
        feedback = network.parts[1], network.split(weights)[1].contiguous()
        memory = UnrolledGRU.apply(*feedback, *steps)
        return parts[2](memory), memory
    columns = (
        each.split(memory.shape[1], 1) for each in (encode(network, weights, inputs), starts, acted)
    )
    for encoded, blank, counted in zip(*columns, strict=True):
        memory = memory.masked_fill(blank, 0)
        given, following = network.recur(parts, encoded, memory, torch)
        memory = torch.where(counted, following, memory)
        outputs.append(given)
        memories.append(memory)
    return torch.cat(outputs, dim=1), torch.cat(memories, dim=1)


def encode(network: Network, weights: Tensor, inputs: Tensor) -> Tensor:
    """`Network.encode`."""
    if not isinstance(network.parts[0], Convolution):
        return network.encode(bound(network, weights), inputs, torch)

    def run(own: Tensor, given: Tensor) -> Tensor:
        # The kernels are made for weights that fit the cache, and a picture's head does not.
        return network.encode(bound_in_torch(network, own), given, torch)

    return in_pieces(run, weights, inputs) if weights.is_cpu else run(weights, inputs)


def bound(network: Network, weights: Tensor) -> list[Callable[[Tensor], Tensor]]:
    """The network's parts, each with its share of `weights` [networks, size]."""

    def apply(part: Dense, own: Tensor, given: Tensor) -> Tensor:
        part.check_inputs(given.shape, (len(own), given.shape[1]))
        return forward(part, own.contiguous(), given)

    return network.bind(apply, weights.split_with_sizes([p.size for p in network.parts], dim=1))


def bound_in_torch(
    network: Network, weights: Tensor, uses: list[list[Use]] | None = None
) -> list[Callable[[Tensor], Tensor]]:
    """The same with no kernels. Each layer adds to its list in `uses` whenever it is applied."""
    # Unlike slices, one split sends its gradient back in one copy.
    sizes = [rows * outputs for inputs, outputs in network.shapes.tolist() for rows in (inputs, 1)]
    blocks = weights.split_with_sizes(sizes, dim=1)
    layers = map(_Layer, blocks[::2], blocks[1::2], uses or repeat(None), strict=False)
    return network.bind(_layers, [list(islice(layers, len(p.shapes))) for p in network.parts])


def vjp(
    network: Dense, weights: Tensor, inputs: Tensor, to_inputs: bool = False
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`forward` with no autograd, and a function from a gradient on its outputs to the weights'.

    With `to_inputs` it gives the inputs', each network's apart. The network must be compiled.
    """
    own = np.ascontiguousarray(weights.numpy())
    outputs, traces = pieces.forward(network, own, inputs.numpy())

    def backward(on_outputs: Tensor) -> Tensor:
        above, wanted = on_outputs.numpy().reshape(outputs.shape), (not to_inputs, to_inputs)
        return torch.from_numpy(pieces.backward(network, own, traces, above, wanted)[to_inputs])

    return torch.from_numpy(outputs), backward


def forward_in_torch(network: Dense, weights: Tensor, inputs: Tensor) -> Tensor:
    return bound_in_torch(network, weights)[0](_for_each(weights, inputs))


def _for_each(weights: Tensor, inputs: Tensor) -> Tensor:
    return (
        inputs if len(inputs) == len(weights) else inputs.repeat(len(weights) // len(inputs), 1, 1)
    )


def _layers(part: Dense, layers: list[_Layer], values: Tensor) -> Tensor:
    for depth, (matrix, bias, uses) in enumerate(layers):
        if depth and part.layer_norm:
            values = torch.nn.functional.layer_norm(values, values.shape[2:])
        inputs, matrix = (
            values.relu() if depth else values,
            matrix.unflatten(1, (-1, bias.shape[1])),
        )
        if isinstance(part, Convolution):
            each = [_convolve(part, *own) for own in zip(matrix, bias, inputs, strict=True)]
            values = each[0][None] if len(each) == 1 else torch.stack(each)
        elif part.halved and min(matrix.shape[1:]) >= LEAST_HALVED:
            values = torch.bmm(inputs.bfloat16(), matrix.bfloat16()) + bias[:, None]
        else:
            values = torch.baddbmm(bias[:, None], inputs, matrix)
        if uses is not None:
            uses.append(Use(part, inputs, values))
    return values.relu() if isinstance(part, Convolution) and part.rectified else values


def _convolve(layer: Convolution, matrix: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
    """[rows, outputs] for one network, before the ReLU."""
    planes = layer.picture.planes(inputs).contiguous(memory_format=torch.channels_last)  # 2x faster
    maps = torch.conv2d(planes, layer.patch.planes(matrix.T), bias, layer.stride, layer.padding)
    return maps.permute(0, 2, 3, 1).flatten(1)


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, network: Dense) -> Tensor:
        ctx.weights, ctx.network, ctx.stacks = weights.numpy(force=True), network, len(inputs)
        outputs, ctx.traces = pieces.forward(network, ctx.weights, inputs.numpy(force=True))
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        for_weights, for_inputs, _ = ctx.needs_input_grad
        weights, inputs = pieces.backward(
            ctx.network, ctx.weights, ctx.traces, gradients[0].numpy(), (for_weights, for_inputs)
        )
        if for_inputs and len(inputs) > ctx.stacks:
            inputs = inputs.reshape(-1, ctx.stacks, *inputs.shape[1:]).sum(axis=0)
        return (
            torch.from_numpy(weights) if for_weights else None,
            torch.from_numpy(inputs) if for_inputs else None,
            None,
        )
