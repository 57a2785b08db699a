"""Dense networks on the CPU, over a register-blocked product of small matrices.

Each output is one chain of multiply-adds in a fixed order, so a row's result does not depend
on the rows beside it. Rollouts, learners and `team.act` therefore agree to the last bit.

A matrix is passed as (flat array, offset of its first value, step between its rows).
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mahrl.arrays import Floats, Ints
from mahrl.compiled import kernel, subkernel

Matrix = tuple[Floats, int, int]

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
TILE_ROWS = 6  # 6 rows of 2 vectors and their operands fill the 16 registers of AVX2
NARROW_TILE_ROWS = 10  # with one vector across, more rows hide the multiply-add's latency
CHUNK_ROWS = 60  # rows taken through all layers at once, to stay in cache

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _TileWriter:
    """Writes the LLVM code of one tile, whose sums stay in vector registers."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.matrices = []
        for kind, matrix in zip(signature.args[:4], arguments[:4], strict=True):
            array, offset, step = cgutils.unpack_tuple(builder, matrix)
            data = context.make_array(kind[0])(context, builder, array).data
            self.matrices.append((builder.gep(data, [offset]), step))
        self.left_step, self.rows, self.depth, self.columns, self.floor = arguments[4:]

    def write(self) -> None:
        """Branch to the version of the tile for the present number of rows and columns."""
        builder = self.builder
        with builder.if_else(builder.icmp_signed("==", self.columns, _INDEX(2 * LANES))) as arms:
            for arm, wide in zip(arms, (True, False), strict=True):
                with arm:
                    for rows in range(1, (TILE_ROWS if wide else NARROW_TILE_ROWS) + 1):
                        with builder.if_then(builder.icmp_signed("==", self.rows, _INDEX(rows))):
                            self._version(rows, wide)

    def _version(self, rows: int, wide: bool) -> None:
        """A wide tile is two whole vectors across; a narrow one is one, read under a mask."""
        builder = self.builder
        out, left, right, bias = self.matrices
        lanes = ir.VectorType(_LANE, LANES)(list(range(LANES)))
        limit = self._splat(builder.trunc(self.columns, _LANE))
        mask = None if wide else builder.icmp_signed("<", lanes, limit)
        columns = [_INDEX(0), _INDEX(LANES)] if wide else [_INDEX(0)]

        starts = [self._load(self._at(bias, _INDEX(0), column), mask) for column in columns]
        sums = [[cgutils.alloca_once_value(builder, v) for v in starts] for _ in range(rows)]
        with cgutils.for_range(builder, self.depth) as loop:
            across = [self._load(self._at(right, loop.index, column), mask) for column in columns]
            along = builder.mul(loop.index, self.left_step)
            for row in range(rows):
                factor = self._splat(builder.load(self._at(left, _INDEX(row), along)))
                for total, vector in zip(sums[row], across, strict=True):
                    terms = [factor, vector, builder.load(total)]
                    builder.store(self._call("fmuladd", _VECTOR, terms), total)
            body = builder.block
        self._forbid_unrolling(body.terminator)

        floor = self._splat(self.floor)
        for row in range(rows):
            for total, column in zip(sums[row], columns, strict=True):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
                address = builder.bitcast(self._at(out, _INDEX(row), column), _VECTOR.as_pointer())
                builder.store(value, address, align=4)

    def _forbid_unrolling(self, back_branch: Any) -> None:
        """Unrolled, the tile runs out of address registers."""
        module = self.builder.module
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)  # LLVM wants a loop's node to start with itself
        back_branch.set_metadata("llvm.loop", loop)

    def _at(self, matrix: Any, row: Any, column: Any) -> Any:
        first, step = matrix
        return self.builder.gep(first, [self.builder.add(self.builder.mul(row, step), column)])

    def _splat(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, _LANE(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_LANE, LANES)(None))

    def _load(self, address: Any, mask: Any) -> Any:
        address = self.builder.bitcast(address, _VECTOR.as_pointer())
        if mask is None:
            return self.builder.load(address, align=4)
        return self._call("masked.load", _VECTOR, [address, _LANE(4), mask, _VECTOR(None)], ".p0")

    def _call(self, name: str, result: Any, arguments: list[Any], suffix: str = "") -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.{name}.v{LANES}f32{suffix}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def _type_tile(
    _: Any, out: Any, left: Any, right: Any, bias: Any, step: Any, m: Any, k: Any, n: Any, low: Any
) -> Any:
    matrices = [
        types.Tuple((kind[0], types.int64, types.int64)) for kind in (out, left, right, bias)
    ]
    signature = types.void(*matrices, *[types.int64] * 4, types.float32)
    return signature, lambda *site: _TileWriter(*site).write()


_tile: Any = intrinsic(_type_tile)


@subkernel
def _product(
    out: Matrix,
    left: Matrix,
    left_step: int,
    right: Matrix,
    bias: Matrix,
    shape: tuple[int, int, int],
    floor: float,
) -> None:
    """out = max(left @ right + bias, floor), where `shape` is (rows, depth, columns).

    `left_step` is the step between columns of `left`, which lets it be a transpose.
    Masked stores are slow, so a ragged row is stored as a whole vector. The columns go from
    last to first, which overwrites the spill; `out` needs LANES spare values at its end.
    """
    rows, depth, column = shape
    while column > 0:
        width = column % LANES if column % LANES else min(column, 2 * LANES)
        column -= width
        row, most = 0, TILE_ROWS if width == 2 * LANES else NARROW_TILE_ROWS
        while row < rows:
            rest = rows - row
            # Two even tiles hide the multiply-add's latency better than a full one and a sliver.
            height = (rest + 1) // 2 if most < rest < 2 * most else min(rest, most)
            _tile(
                (out[0], out[1] + row * out[2] + column, out[2]),
                (left[0], left[1] + row * left[2], left[2]),
                (right[0], right[1] + column, right[2]),
                (bias[0], bias[1] + column, bias[2]),
                left_step,
                height,
                depth,
                width,
                floor,
            )
            row += height


@subkernel
def _normalise_and_rectify(values: Floats, width: int) -> None:
    for start in range(0, len(values), width):
        row = values[start : start + width]
        total = squares = 0.0
        for value in row:
            total += value
        mean = total / width
        for value in row:
            squares += (value - mean) ** 2
        scale = 1 / np.sqrt(squares / width + 1e-5)
        for i in range(width):
            row[i] = 0.0 if row[i] < mean else (row[i] - mean) * scale


@subkernel
def _tanh(values: Floats) -> None:
    """tanh in place, within 3e-7. Unlike the C library's, this loop is vectorised."""
    f = np.float32
    for i in range(len(values)):
        x = values[i] * f(0.5)
        x = f(4.5) if x > f(4.5) else f(-4.5) if x < f(-4.5) else x
        s = x * x
        # Lambert's continued fraction gives tanh(x); the doubling formula then tanh(2x).
        above = x * (f(135135) + s * (f(17325) + s * (f(378) + s)))
        half = above / (f(135135) + s * (f(62370) + s * (f(3150) + s * f(28))))
        whole = (half + half) / (f(1) + half * half)
        values[i] = f(1) if whole > f(1) else f(-1) if whole < f(-1) else whole


@subkernel
def _layers(weights: Floats, widths: Ints, layer_norm: bool, rows: int, trace: Floats) -> int:
    """Run one network. `trace` starts with the inputs; each layer's outputs are appended to it.

    Returns where the last layer's outputs start.
    """
    read = at = 0
    for layer in range(len(widths) - 1):
        inputs, outputs = widths[layer], widths[layer + 1]
        write = read + rows * inputs
        hidden = layer < len(widths) - 2
        _product(
            (trace, write, outputs),
            (trace, read, inputs),
            1,
            (weights, at, outputs),
            (weights, at + inputs * outputs, outputs),
            (rows, inputs, outputs),
            0.0 if hidden and not layer_norm else -np.inf,
        )
        if hidden and layer_norm:
            _normalise_and_rectify(trace[write : write + rows * outputs], outputs)
        read, at = write, at + (inputs + 1) * outputs
    return read


def _type_copy(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, count: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, start = (
            builder.gep(
                context.make_array(kind)(context, builder, arguments[i]).data, [arguments[i + 1]]
            )
            for i, kind in ((0, target), (2, source))
        )
        cgutils.raw_memcpy(builder, to, start, arguments[4], 4)

    return types.void(target, types.int64, source, types.int64, types.int64), write


# memcpy between flat arrays: for short rows, a loop spends longer deciding how to vectorise.
_copy: Any = intrinsic(_type_copy)


@kernel
def forward_routed(
    weights: Floats,
    widths: Ints,
    layer_norm: bool,
    squash: bool,
    first_input: Ints,
    routes: Ints,
    observations: Floats,
    live: Ints,
    outputs: Floats,
) -> None:
    """Pass each agent's observation through the network that `routes` names for it.

    weights [networks, size]; first_input [networks], where each starts reading an observation;
    routes [episodes, agents], with -1 for an output of zeros; observations [episodes, agents, *];
    live, the episodes to do; outputs [episodes, agents, widths[-1]], through tanh if `squash`.
    """
    agents, stride = observations.shape[1:]
    inputs, width, u = widths[0], widths[-1], np.uint64  # unsigned indices need no check for sign
    source, target = observations.reshape(-1), outputs.reshape(-1)

    # A counting sort brings each network's rows together.
    route_of, ends = routes.reshape(-1), np.zeros(len(weights) + 2, np.int64)
    rows_of_live = np.empty(len(live) * agents, np.uint64)
    order = np.empty_like(rows_of_live)
    for agent in range(agents):
        for i in range(len(live)):
            rows_of_live[u(agent * len(live) + i)] = live[i] * agents + agent
    for row in rows_of_live:
        ends[u(route_of[row] + 2)] += 1
    for i in range(1, len(ends)):
        ends[i] += ends[i - 1]
    for row in rows_of_live:
        group = u(route_of[row] + 1)
        order[u(ends[group])] = row
        ends[group] += 1

    trace = np.empty(CHUNK_ROWS * widths.sum() + LANES, np.float32)
    results = np.zeros(len(order) * width, np.float32)
    for network in range(len(weights)):
        for first in range(ends[network], ends[network + 1], CHUNK_ROWS):
            rows = min(CHUNK_ROWS, ends[network + 1] - first)
            for i in range(rows):
                start = np.int64(order[u(first + i)]) * stride + first_input[network]
                _copy(trace, i * inputs, source, start, inputs)
            result = _layers(weights[network], widths, layer_norm, rows, trace)
            _copy(results, first * width, trace, result, rows * width)
    if squash:
        _tanh(results)
    for j in range(width):
        for i, row in enumerate(order):
            target[row * u(width) + u(j)] = results[u(i * width + j)]


@kernel
def convolve_routed(
    weights: Floats,
    lines: tuple[Ints, int],
    patches: tuple[Ints, Ints, int],
    floor: float,
    routes: Ints,
    pictures: Floats,
    live: Ints,
    outputs: Floats,
) -> None:
    """As `forward_routed`, for a `Convolution`. Every route is a network."""
    (starts, padded_size), (corners, runs, run) = lines, patches
    padded, line = np.zeros(padded_size, np.float32), pictures.shape[2] // len(starts)
    depth, filters = len(runs) * run, outputs.shape[2] // len(corners)
    gathered = np.empty(CHUNK_ROWS * depth, np.float32)
    maps = np.empty(CHUNK_ROWS * filters + LANES, np.float32)
    for episode in live:
        for agent in range(pictures.shape[1]):
            own, picture = weights[routes[episode, agent]], pictures[episode, agent]
            if padded_size > len(picture):
                for i, start in enumerate(starts):
                    _copy(padded, start, picture, i * line, line)
                picture = padded
            for first in range(0, len(corners), CHUNK_ROWS):
                rows = min(CHUNK_ROWS, len(corners) - first)
                for i in range(rows):
                    for j, start in enumerate(runs):
                        _copy(
                            gathered, i * depth + j * run, picture, corners[first + i] + start, run
                        )
                matrix, bias = (own, 0, filters), (own, depth * filters, filters)
                shape = rows, depth, filters
                _product((maps, 0, filters), (gathered, 0, depth), 1, matrix, bias, shape, floor)
                _copy(outputs[episode, agent], first * filters, maps, 0, rows * filters)


@kernel
def forward_stacked(weights: Floats, widths: Ints, inputs: Floats) -> tuple[Floats, Floats]:
    """Outputs [networks, rows, widths[-1]], and the traces that `backward_stacked` needs.

    weights [networks, size]; inputs [stacks, rows, widths[0]]. Network n reads stack n % stacks.
    """
    stacks, rows, _ = inputs.shape
    outputs = np.empty((len(weights), rows, widths[-1]), np.float32)
    traces = np.empty((len(weights), rows * widths.sum() + LANES), np.float32)
    source, target, count = inputs.reshape(-1), outputs.reshape(-1), rows * widths[0]
    for network in range(len(weights)):
        _copy(traces[network], 0, source, network % stacks * count, count)
        result = _layers(weights[network], widths, False, rows, traces[network])
        _copy(target, network * rows * widths[-1], traces[network], result, rows * widths[-1])
    return outputs, traces


@kernel
def backward_stacked(
    weights: Floats,
    widths: Ints,
    traces: Floats,
    output_gradients: Floats,
    for_weights: bool,
    for_inputs: bool,
) -> tuple[Floats, Floats]:
    """Gradients for weights [networks, size] and for inputs [networks, rows, widths[0]].

    One that is not asked for is left unset.
    """
    networks, rows, _ = output_gradients.shape
    weight_gradients = np.empty(weights.shape, np.float32)
    input_gradients = np.empty((networks, rows, widths[0]), np.float32)
    source, target = output_gradients.reshape(-1), input_gradients.reshape(-1)
    widest = 0
    for width in widths:
        widest = max(widest, width)
    above = np.empty(rows * widest + LANES, np.float32)
    below = np.empty(rows * widest + LANES, np.float32)
    scratch = np.empty(weights.shape[1] + LANES, np.float32)
    zero, unit = int(np.int64(0)), int(np.int64(1))  # literals would compile `_product` again
    constants = np.zeros(widest + 1, np.float32)
    constants[0] = 1
    one, zeros = (constants, zero, zero), (constants, unit, zero)

    for network in range(networks):
        own, trace, gradient = weights[network], traces[network], weight_gradients[network]
        _copy(above, 0, source, network * rows * widths[-1], rows * widths[-1])
        read, at = len(trace) - LANES - rows * widths[-1], len(own)
        for layer in range(len(widths) - 2, -1, -1):
            inputs, outputs = widths[layer], widths[layer + 1]
            read, at = read - rows * inputs, at - (inputs + 1) * outputs
            if for_weights:
                matrix, bias = (scratch, zero, outputs), (scratch, inputs * outputs, outputs)
                errors, shape = (above, zero, outputs), (inputs, rows, outputs)
                _product(matrix, (trace, read, unit), inputs, errors, zeros, shape, -np.inf)
                _product(bias, one, zero, errors, zeros, (unit, rows, outputs), -np.inf)
                _copy(gradient, at, scratch, 0, (inputs + 1) * outputs)
            if layer == 0 and not for_inputs:
                break
            for i in range(inputs):
                for j in range(outputs):
                    scratch[np.uint64(j * inputs + i)] = own[np.uint64(at + i * outputs + j)]
            out, right, shape = (
                (below, zero, inputs),
                (scratch, zero, inputs),
                (rows, outputs, inputs),
            )
            _product(out, (above, zero, outputs), unit, right, zeros, shape, -np.inf)
            if layer == 0:
                _copy(target, network * rows * inputs, below, 0, rows * inputs)
            else:
                activations = trace[read : read + rows * inputs]
                for i in range(rows * inputs):
                    below[i] *= np.float32(activations[i] > 0)
            above, below = below, above
    return weight_gradients, input_gradients
