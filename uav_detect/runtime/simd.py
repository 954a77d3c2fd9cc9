"""Portable SIMD for kernels: vectors of eight float32 lanes, which LLVM maps to AVX or NEON.

LLVM's loop vectoriser gains little on the short rows of a window or a patch grid: its alias checks
and scalar remainders dominate. Each function's Python body defines its meaning, and runs when the
JIT is disabled. Vectors support + - * / < > and abs, also with a scalar, and masks & | ~.

An `offset` counts elements from the start of a C-contiguous array of any rank, and is not checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.lib.stride_tricks import as_strided

from uav_detect.runtime.jit import kernel

LANE_COUNT = 8
LANE_INDICES = np.arange(LANE_COUNT, dtype=np.float32)

Vector = Any

_INDEX = ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(ir.FloatType(), LANE_COUNT), ir.VectorType(_INDEX, LANE_COUNT)


class _VectorType(types.Type):
    """Numba's type of a vector or a mask."""


_VECTOR, _MASK = _VectorType("float32x8"), _VectorType("boolx8")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        lane_type = ir.FloatType() if numba_type == _VECTOR else ir.IntType(1)
        super().__init__(manager, numba_type, ir.VectorType(lane_type, LANE_COUNT))


@kernel
def round_up_to_lanes(count: int) -> int:
    return -(-count // LANE_COUNT) * LANE_COUNT


@kernel
def allocate_padded(height: int, width: int) -> np.ndarray:
    """Return an uninitialised float32 image, past whose end two vectors can be accessed."""
    size = height * width
    buffer = np.empty(size + 2 * LANE_COUNT, np.float32)
    for offset in (size, size + LANE_COUNT):
        store_vector(buffer, offset, broadcast_scalar(0))
    return buffer[:size].reshape(height, width)


def load_vector(array: np.ndarray, offset: int) -> Vector:
    """Return eight consecutive float32 or unsigned elements."""
    return _view_lanes(array, offset).astype(np.float32)


def load_block_sums(image: np.ndarray, offset: int, row_stride: int) -> tuple[Vector, Vector]:
    """Return the sums of sixteen adjacent 2x2 blocks of float32, uint8 or uint16 pixels."""
    starts = range(offset, offset + 4 * LANE_COUNT, LANE_COUNT)
    sums = [load_vector(image, start) + load_vector(image, start + row_stride) for start in starts]
    return np.add(*deinterleave_lanes(*sums[:2])), np.add(*deinterleave_lanes(*sums[2:]))


def store_vector(array: np.ndarray, offset: int, vector: Vector) -> None:
    """Write eight consecutive elements of a float32 array."""
    _view_lanes(array, offset)[:] = vector


def broadcast_scalar(value: float) -> Vector:
    return np.full(LANE_COUNT, value, np.float32)


def deinterleave_lanes(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Return the even and the odd lanes of the two vectors' concatenation."""
    lanes = np.concatenate([first, second])
    return lanes[::2], lanes[1::2]


def select_lanes(mask: Vector, if_true: Vector, if_false: Vector) -> Vector:
    return np.asarray(np.where(mask, if_true, if_false), np.float32)


def select_max(first: Vector, second: Vector) -> Vector:
    """For vectors or float32 scalars. One instruction: unlike `max`, it has no rule for NaN."""
    return np.maximum(first, second)


def select_min(first: Vector, second: Vector) -> Vector:
    """See `select_max`."""
    return np.minimum(first, second)


def reduce_sum(vector: Vector) -> np.float32:
    return vector.sum()


def reduce_max(vector: Vector) -> np.float32:
    return vector.max()


def find_first_lane(mask: Vector) -> int:
    """Return the index of the first true lane, or `LANE_COUNT` if there is none."""
    return int(np.append(mask, True).argmax())


def _view_lanes(array: np.ndarray, offset: int) -> np.ndarray:
    return as_strided(array.reshape(-1), (offset + LANE_COUNT,))[offset:]  # reaches any padding


def _shuffle_lanes(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(indices))(list(indices)))


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(_FLOATS(ir.Undefined), scalar, _INDEX(0))
    return _shuffle_lanes(builder, vector, vector, [0] * LANE_COUNT)


def _emit_load(builder: Any, array: Any, offset: Any, vector_type: Any) -> Any:
    pointer = builder.bitcast(builder.gep(array.data, [offset]), vector_type.as_pointer())
    return builder.load(pointer, align=1)


def _emit_load_vector(builder: Any, array: Any, offset: Any) -> Any:
    if array.dtype == types.float32:
        return _emit_load(builder, array, offset, _FLOATS)
    integers = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANE_COUNT)
    return builder.uitofp(_emit_load(builder, array, offset, integers), _FLOATS)


def _emit_block_sums(builder: Any, array: Any, offset: Any, row_stride: Any) -> list[Any]:
    count, offsets = 2 * LANE_COUNT, (offset, builder.add(offset, row_stride))
    if array.dtype == types.float32:
        rows = [
            _emit_load(builder, array, n, ir.VectorType(_FLOATS.element, 2 * count))
            for n in offsets
        ]
        columns = builder.fadd(*rows)
        sums = builder.fadd(
            *(_shuffle_lanes(builder, columns, columns, range(n, 2 * count, 2)) for n in (0, 1))
        )
    else:
        # A pair of pixels is one integer, so that a mask and a shift replace the shuffles.
        bit_count = array.dtype.bitwidth
        pairs = ir.VectorType(ir.IntType(2 * bit_count), count)
        rows = [_emit_load(builder, array, n, pairs) for n in offsets]
        lows = builder.add(*(builder.and_(row, pairs([2**bit_count - 1] * count)) for row in rows))
        highs = builder.add(*(builder.lshr(row, pairs([bit_count] * count)) for row in rows))
        sums = builder.uitofp(builder.add(lows, highs), ir.VectorType(_FLOATS.element, count))
    return [_shuffle_lanes(builder, sums, sums, range(n, n + LANE_COUNT)) for n in (0, LANE_COUNT)]


def _emit_store(builder: Any, array: Any, offset: Any, vector: Any) -> None:
    pointer = builder.bitcast(builder.gep(array.data, [offset]), _FLOATS.as_pointer())
    builder.store(vector, pointer, align=1)


def _emit_deinterleave(builder: Any, first: Any, second: Any) -> list[Any]:
    return [_shuffle_lanes(builder, first, second, range(n, 2 * LANE_COUNT, 2)) for n in (0, 1)]


def _emit_select(symbol: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(symbol, first, second), first, second)


def _emit_reduction(emit: Callable[..., Any], builder: Any, vector: Any) -> Any:
    for distance in (4, 2, 1):
        partners = [lane ^ distance for lane in range(LANE_COUNT)]
        vector = emit(builder, vector, _shuffle_lanes(builder, vector, vector, partners))
    return builder.extract_element(vector, _INDEX(0))


def _emit_abs(builder: Any, vector: Any) -> Any:
    bits = builder.and_(builder.bitcast(vector, _INDICES), _INDICES([2**31 - 1] * LANE_COUNT))
    return builder.bitcast(bits, _FLOATS)


def _emit_comparison(symbol: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.fcmp_ordered(symbol, first, second)


def _emit_first_lane(builder: Any, mask: Any) -> Any:
    bits = builder.zext(builder.bitcast(mask, ir.IntType(LANE_COUNT)), ir.IntType(64))
    return builder.cttz(builder.or_(bits, bits.type(2**LANE_COUNT)), ir.IntType(1)(1))


def _is_operand(actual: Any, expected: Any) -> bool:
    """An expected tuple lists an array's element types. A number can stand for a vector."""
    if isinstance(expected, tuple):
        return isinstance(actual, types.Array) and actual.layout == "C" and actual.dtype in expected
    return bool(actual == expected or (isinstance(actual, types.Number) and expected != _MASK))


def _convert_operand(context: Any, builder: Any, value: Any, actual: Any, expected: Any) -> Any:
    if isinstance(actual, types.Array):
        data = context.make_array(actual)(context, builder, value).data
        return SimpleNamespace(data=data, dtype=actual.dtype)
    if isinstance(actual, types.Number) and expected == _VECTOR:
        return _emit_broadcast(builder, context.cast(builder, value, actual, types.float32))
    return context.cast(builder, value, actual, expected)


def _register_function(
    function: Any, operand_types: tuple[Any, ...], result_type: Any, emit: Callable[..., Any]
) -> None:
    """Compile calls of `function` to `emit(builder, *operands)`, if an operand is a vector."""
    vector_indices = [n for n, kind in enumerate(operand_types) if isinstance(kind, _VectorType)]

    def infer_type(*actual_types: Any) -> Any:
        has_vector = any(isinstance(actual, _VectorType) for actual in actual_types)
        is_match = all(map(_is_operand, actual_types, operand_types))
        return result_type if is_match and has_vector == bool(vector_indices) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, operand_types, strict=True)
        result = emit(builder, *(_convert_operand(context, builder, *item) for item in operands))
        if isinstance(result, list):
            return context.make_tuple(builder, result_type, result)
        return context.get_dummy_value() if result is None else result

    # Numba binds the arguments to the typer's signature, which must therefore be explicit.
    typers = (
        lambda a: infer_type(a),
        lambda a, b: infer_type(a, b),
        lambda a, b, c: infer_type(a, b, c),
    )
    type_callable(function)(lambda _: typers[len(operand_types) - 1])
    choices = [
        (types.Array,) if isinstance(kind, tuple) else (types.Number, _VectorType)
        for kind in operand_types
    ]
    for patterns in product(*choices):
        if (_VectorType in patterns) == bool(vector_indices):
            lower_builtin(function, *patterns)(lower)


_PIXELS, _PAIR = (types.uint8, types.uint16, types.float32), (_VECTOR, _VECTOR)
_VECTOR_PAIR = types.UniTuple(_VECTOR, 2)
_emit_max, _emit_min = partial(_emit_select, ">"), partial(_emit_select, "<")
for _definition in (
    (load_vector, (_PIXELS, types.intp), _VECTOR, _emit_load_vector),
    (load_block_sums, (_PIXELS, types.intp, types.intp), _VECTOR_PAIR, _emit_block_sums),
    (store_vector, ((types.float32,), types.intp, _VECTOR), types.none, _emit_store),
    (broadcast_scalar, (types.float32,), _VECTOR, _emit_broadcast),
    (deinterleave_lanes, _PAIR, _VECTOR_PAIR, _emit_deinterleave),
    (select_lanes, (_MASK, *_PAIR), _VECTOR, ir.IRBuilder.select),
    (select_max, _PAIR, _VECTOR, _emit_max),
    (select_min, _PAIR, _VECTOR, _emit_min),
    (select_max, (types.float32,) * 2, types.float32, _emit_max),
    (select_min, (types.float32,) * 2, types.float32, _emit_min),
    (reduce_sum, (_VECTOR,), types.float32, partial(_emit_reduction, ir.IRBuilder.fadd)),
    (reduce_max, (_VECTOR,), types.float32, partial(_emit_reduction, _emit_max)),
    (find_first_lane, (_MASK,), types.int64, _emit_first_lane),
    (abs, (_VECTOR,), _VECTOR, _emit_abs),
    (operator.add, _PAIR, _VECTOR, ir.IRBuilder.fadd),
    (operator.iadd, _PAIR, _VECTOR, ir.IRBuilder.fadd),
    (operator.sub, _PAIR, _VECTOR, ir.IRBuilder.fsub),
    (operator.mul, _PAIR, _VECTOR, ir.IRBuilder.fmul),
    (operator.truediv, _PAIR, _VECTOR, ir.IRBuilder.fdiv),
    (operator.lt, _PAIR, _MASK, partial(_emit_comparison, "<")),
    (operator.gt, _PAIR, _MASK, partial(_emit_comparison, ">")),
    (operator.and_, (_MASK, _MASK), _MASK, ir.IRBuilder.and_),
    (operator.or_, (_MASK, _MASK), _MASK, ir.IRBuilder.or_),
    (operator.invert, (_MASK,), _MASK, ir.IRBuilder.not_),
):
    _register_function(*_definition)
