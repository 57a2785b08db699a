"""Dense networks on the CPU, over a register-blocked product of small matrices.

Each output is one chain of multiply-adds in a fixed order, so a row's result does not depend
on the rows beside it. Rollouts, learners and `team.act` therefore agree to the last bit, unless
a learner multiplies in bfloat16.

A matrix is passed as (flat array, offset of its first value, step between its rows).
"""

import numpy as np

from mahrl.core.arrays import Array, Floats, Ints
from mahrl.networks.cpu.intrinsics import LANES, NARROW_TILE_ROWS, TILE_ROWS, copy, flip, tile
from mahrl.system.compiled import kernel, routine, subkernel

# The checksum of intrinsics.py. A test keeps it true, so that an edit there renews numba's cache.
INTRINSICS = "de8a1b54"

Matrix = tuple[Array, int, int]

CHUNK_ROWS = 60  # rows taken through all layers at once, to stay in cache
LEAST_HALVED = 32  # a narrower layer gains less from bfloat16 than packing it costs
FORWARD, FOR_WEIGHTS, FOR_INPUTS = 0, 1, 2


@routine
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
            tile(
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
def _pack_along(words: Array, at: int, values: Floats) -> None:
    """Round to bfloat16, with each value and the next in one word."""
    halves, bits = words[at:].view(np.uint16), values.view(np.uint32)
    for i in range(len(bits)):
        halves[i] = (bits[i] + np.uint32(0x8000)) >> np.uint32(16)


@subkernel
def _pack_down(words: Array, at: int, values: Floats, width: int) -> None:
    """The same for a matrix, with each value and the one below it in one word."""
    bits, u, rows = values.view(np.uint32), np.uint32, len(values) // width
    for row in range(0, rows, 2):
        low, high = bits[row * width :], bits[min(row + 1, rows - 1) * width :]
        out, kept = words[at + row // 2 * width :], u(0xFFFF0000 * (row + 1 < rows))
        for i in range(width):
            out[i] = u(low[i] + u(0x8000)) >> u(16) | u(high[i] + u(0x8000)) & kept


@subkernel
def _transpose(target: Array, at: int, source: Array, start: int, rows: int, columns: int) -> None:
    whole_rows, whole_columns, u = rows - rows % LANES, columns - columns % LANES, np.uint64
    for i in range(0, whole_rows, LANES):
        for j in range(0, whole_columns, LANES):
            flip(target, at + j * rows + i, rows, source, start + i * columns + j, columns)
    for i in range(rows):
        for j in range(whole_columns if i < whole_rows else 0, columns):
            target[u(at + j * rows + i)] = source[u(start + i * columns + j)]


@subkernel
def _halves(inputs: int, outputs: int) -> bool:
    return min(inputs, outputs) >= LEAST_HALVED and inputs % 2 == outputs % 2 == 0


@subkernel
def _layers(
    weights: Floats,
    widths: Ints,
    layer_norm: bool,
    rows: int,
    trace: Floats,
    halved: bool | None,
    spare: Floats,
) -> int:
    """Run one network. `trace` starts with the inputs; each layer's outputs are appended to it.

    Returns where the last layer's outputs start. If `halved`, `spare` is room for bfloat16.
    """
    read, at, words = 0, 0, spare.view(np.uint32)
    for layer in range(len(widths) - 1):
        inputs, outputs = widths[layer], widths[layer + 1]
        write, size = read + rows * inputs, inputs * outputs
        hidden, one = layer < len(widths) - 2, int(np.int64(1))  # a literal would compile it again
        out, bias = (trace, write, outputs), (weights, at + size, outputs)
        left, right = (trace, read, inputs), (weights, at, outputs)
        floor = 0.0 if hidden and not layer_norm else -np.inf
        if halved is not None and _halves(inputs, outputs):
            _pack_down(words, 0, weights[at : at + size], outputs)
            _pack_along(words, size // 2, trace[read:write])
            packed = (words, size // 2, inputs // 2), (words, one - 1, outputs)
            _product(out, packed[0], one, packed[1], bias, (rows, inputs // 2, outputs), floor)
        else:
            _product(out, left, one, right, bias, (rows, inputs, outputs), floor)
        if hidden and layer_norm:
            _normalise_and_rectify(trace[write : write + rows * outputs], outputs)
        read, at = write, at + size + outputs
    return read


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
                copy(trace, i * inputs, source, start, inputs)
            result = _layers(weights[network], widths, layer_norm, rows, trace, None, trace)
            copy(results, first * width, trace, result, rows * width)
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
                    copy(padded, start, picture, i * line, line)
                picture = padded
            for first in range(0, len(corners), CHUNK_ROWS):
                rows = min(CHUNK_ROWS, len(corners) - first)
                for i in range(rows):
                    for j, start in enumerate(runs):
                        copy(
                            gathered, i * depth + j * run, picture, corners[first + i] + start, run
                        )
                matrix, bias = (own, 0, filters), (own, depth * filters, filters)
                shape = rows, depth, filters
                _product((maps, 0, filters), (gathered, 0, depth), 1, matrix, bias, shape, floor)
                copy(outputs[episode, agent], first * filters, maps, 0, rows * filters)


@subkernel
def _backward(
    weights: Floats,
    widths: Ints,
    trace: Floats,
    rows: int,
    wanted: int,
    room: Floats,
    halved: bool | None,
    gradient: Floats,
) -> int:
    """Go back through one network, from gradients at the start of `room`, and fill `gradient`.

    Returns where in `room` the gradients on its inputs start.
    """
    zero, unit, none = int(np.int64(0)), int(np.int64(1)), -np.inf
    widest = int(widths.max())
    above, below = zero, _aligned(rows * widest + LANES)
    constants, spare = 2 * below, 2 * below + _aligned(widest + 1)
    for i in range(widest + 1):
        room[constants + i] = i == widest
    words = room[spare + _aligned(len(weights) + LANES) :].view(np.uint32)
    zeros, ones = (room, constants, zero), (room, constants + widest, zero)
    read, at = rows * (widths.sum() - widths[-1]), len(weights)
    for layer in range(len(widths) - 2, -1, -1):
        inputs, outputs = widths[layer], widths[layer + 1]
        size, errors = inputs * outputs, (room, above, outputs)
        read, at = read - rows * inputs, at - size - outputs
        activations, on_outputs = (
            trace[read : read + rows * inputs],
            room[above : above + rows * outputs],
        )
        if wanted & FOR_WEIGHTS:
            out, pairs = (room, spare, outputs), (rows + 1) // 2
            if halved is not None and _halves(inputs, outputs):
                _pack_down(words, 0, on_outputs, outputs)
                _pack_down(words, pairs * outputs, activations, inputs)
                packed = (words, pairs * outputs, unit), (words, zero, outputs)
                _product(out, packed[0], inputs, packed[1], zeros, (inputs, pairs, outputs), none)
            else:
                _product(
                    out,
                    (trace, read, unit),
                    inputs,
                    errors,
                    zeros,
                    (inputs, rows, outputs),
                    none,
                )
            _product(
                (room, spare + size, outputs),
                ones,
                zero,
                errors,
                zeros,
                (unit, rows, outputs),
                none,
            )
            copy(gradient, at, room, spare, size + outputs)
        if layer == 0 and not wanted & FOR_INPUTS:
            break
        out = (room, below, inputs)
        if halved is not None and _halves(inputs, outputs):
            _pack_along(words, size // 2, weights[at : at + size])
            _transpose(words, 0, words, size // 2, inputs, outputs // 2)
            _pack_along(words, size // 2, on_outputs)
            packed = (words, size // 2, outputs // 2), (words, zero, inputs)
            _product(out, packed[0], unit, packed[1], zeros, (rows, outputs // 2, inputs), none)
        else:
            _transpose(room, spare, weights, at, inputs, outputs)
            _product(out, errors, unit, (room, spare, inputs), zeros, (rows, outputs, inputs), none)
        passed = room[below:]
        for i in range(rows * inputs if layer else 0):
            passed[i] *= np.float32(activations[i] > 0)
        above, below = below, above
    return above


@subkernel
def _aligned(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@kernel
def _from_a_line(values: Array) -> Array:
    """From the first value that starts a vector's line in memory."""
    return values[-(np.int64(values.ctypes.data) // 4) % LANES :]


@kernel
def stacked(
    first_unit: int,
    last_unit: int,
    wanted: int,
    widths: Ints,
    weights: Floats,
    given: Floats,
    results: Floats,
    traces: Floats,
    gradients: Floats,
    halved: bool | None,
) -> None:
    """Pass `given` [stacks, rows, *] through weights [networks, size], into `results`.

    A unit is one network's pass over one piece of the rows, and network n reads stack n % stacks.
    A `FORWARD` pass leaves `traces` [networks, pieces, *]. A backward one may also fill
    `gradients` [pieces, networks, size].
    """
    pieces, all_rows, inputs, outputs = traces.shape[1], given.shape[1], widths[0], widths[-1]
    size = (3 * (all_rows // pieces + 1) + 2) * widths.max() + 2 * weights.shape[1] + 9 * LANES
    room = _from_a_line(np.empty(size, np.float32))
    for unit in range(first_unit, last_unit):
        network, piece = unit // pieces, unit % pieces
        first = all_rows * piece // pieces
        rows, own = all_rows * (piece + 1) // pieces - first, weights[network]
        source, target = given[network % len(given)].reshape(-1), results[network].reshape(-1)
        trace = _from_a_line(traces[network, piece])
        if wanted == FORWARD:
            copy(trace, 0, source, first * inputs, rows * inputs)
            end = _layers(own, widths, False, rows, trace, halved, room)
            copy(target, first * outputs, trace, end, rows * outputs)
            continue
        copy(room, 0, source, first * outputs, rows * outputs)
        end = _backward(own, widths, trace, rows, wanted, room, halved, gradients[piece, network])
        if wanted & FOR_INPUTS:
            copy(target, first * inputs, room, end, rows * inputs)
