"""What the kernels need and numba cannot say, written in LLVM's own terms.

A matrix is passed as (flat array, offset of its first value, step between its rows).
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic


def _target_features() -> dict[str, bool]:
    """Those that numba compiles for and keys its cache on, which need not be the host's."""
    chosen: str | None = vars(config)["CPU_FEATURES"]
    listed = codegen.get_host_cpu_features() if chosen is None else chosen
    return {each[1:]: each[0] == "+" for each in listed.split(",") if each}


_FEATURES = _target_features()
LANES = 16 if _FEATURES.get("avx512f") else 8
TILE_ROWS = 3 * LANES // 4  # rows of 2 vectors that, with their operands, fill the registers
NARROW_TILE_ROWS = 10  # with one vector across, more rows hide the multiply-add's latency

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_VECTOR, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_LANE, LANES)


class _Halves(ir.VectorType):  # type: ignore[misc]
    """llvmlite has no bfloat."""

    def _to_string(self) -> str:
        return f"<{self.count} x bfloat>"


class _TileWriter:
    """Writes the LLVM code of one tile, whose sums stay in vector registers.

    Operands of uint32 hold two bfloat16 each, which are neighbours along the depth.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, self.paired = builder, signature.args[2][0].dtype == types.uint32
        self.matrices = []
        for kind, matrix in zip(signature.args[:4], arguments[:4], strict=True):
            array, offset, step = cgutils.unpack_tuple(builder, matrix)
            data = context.make_array(kind[0])(context, builder, array).data
            data = builder.bitcast(data, ir.FloatType().as_pointer())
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
            for back in (1, 2) if wide and rows > 6 else ():  # the next tile's may be far away
                self._prefetch(self._at(right, loop.index, _INDEX(-back * LANES)))
            along = builder.mul(loop.index, self.left_step)
            for row in range(rows):
                factor = self._splat(builder.load(self._at(left, _INDEX(row), along)))
                for total, vector in zip(sums[row], across, strict=True):
                    builder.store(self._add_product(builder.load(total), factor, vector), total)
            body = builder.block
        self._forbid_unrolling(body.terminator)

        floor = self._splat(self.floor)
        for row in range(rows):
            for total, column in zip(sums[row], columns, strict=True):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
                address = builder.bitcast(self._at(out, _INDEX(row), column), _VECTOR.as_pointer())
                builder.store(value, address, align=4)

    def _add_product(self, total: Any, one: Any, other: Any) -> Any:
        builder, name = self.builder, f"fmuladd.v{LANES}f32"
        if not self.paired:
            return self._call(name, _VECTOR, [one, other, total])
        if LANES == 16 and _FEATURES.get("avx512bf16"):
            pairs = [
                builder.bitcast(each, _Halves(ir.HalfType(), 2 * LANES)) for each in (one, other)
            ]
            return self._call("x86.avx512bf16.dpbf16ps.512", _VECTOR, [total, *pairs])
        words = [builder.bitcast(each, _WORDS) for each in (one, other)]
        for widen, by in (
            (builder.and_, _WORDS([-(2**16)] * LANES)),
            (builder.shl, _WORDS([16] * LANES)),
        ):
            terms = [builder.bitcast(widen(each, by), _VECTOR) for each in words]
            total = self._call(name, _VECTOR, [*terms, total])
        return total

    def _prefetch(self, address: Any) -> None:
        """Into the second-level cache, to be read."""
        self._call("prefetch.p0", ir.VoidType(), [address, _LANE(0), _LANE(2), _LANE(1)])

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
        return self._call(
            f"masked.load.v{LANES}f32.p0", _VECTOR, [address, _LANE(4), mask, _VECTOR(None)]
        )

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, arguments)


def _type_tile(
    _: Any,
    out: Any,
    left: Any,
    right: Any,
    bias: Any,
    step: Any,
    m: Any,
    k: Any,
    n: Any,
    low: Any,
) -> Any:
    matrices = [
        types.Tuple((kind[0], types.int64, types.int64)) for kind in (out, left, right, bias)
    ]
    signature = types.void(*matrices, *[types.int64] * 4, types.float32)
    return signature, lambda *site: _TileWriter(*site).write()


tile: Any = intrinsic(_type_tile)


def _type_copy(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, count: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to = _address(context, builder, target, *arguments[:2])
        start = _address(context, builder, source, *arguments[2:4])
        cgutils.raw_memcpy(builder, to, start, arguments[4], 4)

    return types.void(target, types.int64, source, types.int64, types.int64), write


# memcpy between flat arrays: for short rows, a loop spends longer deciding how to vectorise.
copy: Any = intrinsic(_type_copy)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _type_flip(
    _: Any, target: Any, target_at: Any, down: Any, source: Any, source_at: Any, step: Any
) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def line(kind: Any, first: int, row: int) -> Any:
            array, at, stride = arguments[first : first + 3]
            place = builder.add(at, builder.mul(stride, _INDEX(row)))
            return builder.bitcast(
                _address(context, builder, kind, array, place), _VECTOR.as_pointer()
            )

        rows, half = [builder.load(line(source, 3, i), align=4) for i in range(LANES)], LANES // 2
        zips = [_WORDS([at + i // 2 + i % 2 * LANES for i in range(LANES)]) for at in (0, half)]
        for _ in range(half.bit_length()):  # so many perfect shuffles make a transpose
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], z)
                for i in range(half)
                for z in zips
            ]
        for i, row in enumerate(rows):
            builder.store(row, line(target, 0, i), align=4)

    return types.void(target, types.int64, types.int64, source, types.int64, types.int64), write


# (target, its offset, its step, source, its offset, its step): transposes LANES x LANES values.
flip: Any = intrinsic(_type_flip)
