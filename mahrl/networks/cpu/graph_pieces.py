"""A costly torch function over a batch, in pieces that share the cores.

As in `pieces.py`, the cut depends on the batch alone, and pieces are added up in order.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mahrl.system.threads import in_threads

MOST_ROWS = 64  # in a piece
LEAST_ROWS = 8

Function = Callable[[Tensor, Tensor], Tensor]


def in_pieces(function: Function, weights: Tensor, inputs: Tensor) -> Tensor:
    """[networks, rows, *] `function` of weights [networks, size] and inputs [networks, rows, *]."""
    outputs: Tensor = _Pieces.apply(function, weights, inputs)
    return outputs


def gradients(outputs: Tensor, on_output: Tensor, leaves: Sequence[Tensor]) -> Sequence[Tensor]:
    # Handing that gradient to autograd would make it import sympy, which takes most of a second.
    with torch.enable_grad():
        return torch.autograd.grad((outputs * on_output).sum(), leaves, materialize_grads=True)


class _Pieces(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Function, weights: Tensor, inputs: Tensor) -> Tensor:
        networks, rows, _ = inputs.shape
        cuts = -(-rows // MOST_ROWS)
        cuts += networks * cuts % 2 * (rows >= 2 * LEAST_ROWS)  # an even number shares out better
        given = [
            (own.data[None], some)
            for own, seen in zip(weights, inputs.data, strict=True)
            for some in seen[None].tensor_split(cuts, dim=1)
        ]

        def run(piece: int) -> tuple[Tensor, list[Tensor]]:
            wanted = zip(given[piece], ctx.needs_input_grad[1:], strict=True)
            leaves = [each.requires_grad_() for each, needed in wanted if needed]
            with torch.enable_grad():
                return function(*given[piece]), leaves

        ctx.graphs, ctx.cuts = _each(run, len(given)), cuts
        outputs = torch.cat([each for each, _ in ctx.graphs], dim=1)
        return outputs.view(networks, rows, -1)

    @staticmethod
    def backward(ctx: Any, *above: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        (networks, rows, _), cuts = above[0].shape, ctx.cuts
        on_outputs = [some for each in above[0] for some in each[None].tensor_split(cuts, dim=1)]
        done = _each(
            lambda i: gradients(ctx.graphs[i][0], on_outputs[i], ctx.graphs[i][1]), len(on_outputs)
        )
        on_weights = on_inputs = None
        if ctx.needs_input_grad[1]:
            for piece, each in enumerate(done):
                if piece % cuts:
                    done[piece - piece % cuts][0].add_(each[0])
            totals = [each[0] for each in done[::cuts]]
            on_weights = totals[0] if networks == 1 else torch.cat(totals)
        if ctx.needs_input_grad[2]:
            on_inputs = torch.cat([each[-1] for each in done], dim=1).view(networks, rows, -1)
        return None, on_weights, on_inputs


def _each[T](work: Callable[[int], T], pieces: int) -> list[T]:
    threads = torch.get_num_threads()

    def as_the_caller_would(piece: int) -> T:
        if torch.get_num_threads() != threads:  # each thread has a setting of its own
            torch.set_num_threads(threads)
        return work(piece)

    return in_threads(as_the_caller_would, pieces)
