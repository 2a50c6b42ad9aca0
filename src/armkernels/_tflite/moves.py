"""Shapes, moves and gathers"""

import numpy as np

from .._model.model import check_size, working_dtype
from .arithmetic import cast
from .graph import NCHW, Call, Operand, Order, translates

_FAR = 2**31 - 1  # beyond the end of any axis


def _axis(axis: int, order: Order) -> int:
    return order.index(range(len(order))[axis]) if order else axis


def _moved(call: Call) -> tuple[str, int]:
    """The first input, which may be complex, and 1 if it has a further axis for that."""
    pairs = call.tensor(0).type == "complex64"
    if call.operator.name not in ("SHAPE", "RANK") and pairs != (call.result.type == "complex64"):
        raise ValueError(f"it can't turn {call.tensor(0).type} into {call.result.type}")
    return call.graph.read(call.index(0)), int(pairs)


@translates("RESHAPE")
def reshape(call: Call) -> None:
    x, pairs = _moved(call)
    shape: Operand
    if call.has(1) and len(call.tensor(1).shape) == 1:
        shape = call.stored(1)
    else:
        sizes = call.operator.options.numbers(0)
        shape = np.array(() if sizes == (0,) else sizes, np.int32)  # an old spelling of a scalar
    if pairs:
        shape = call.node("Concat", shape, np.array([2], np.int32), axis=0)
    call.give_stored(call.node("Reshape", x, shape, allowzero=1))


@translates("SQUEEZE")
def squeeze(call: Call) -> None:
    x, pairs = _moved(call)
    call.give_stored(call.node("Squeeze", x, [a - pairs * (a < 0) for a in call.operator.options.numbers(0)]))


@translates("EXPAND_DIMS")
def expand_dims(call: Call) -> None:
    x, pairs = _moved(call)
    call.give_stored(call.node("Unsqueeze", x, [axis - pairs * (axis < 0) for axis in call.ints(1)]))


@translates("TRANSPOSE")
def transpose(call: Call) -> None:
    (x, pairs), axes = _moved(call), call.ints(1)
    perm = *(axis + len(axes) * (axis < 0) for axis in axes), *[len(axes)] * pairs
    call.give_stored(call.node("Transpose", x, perm=perm))


@translates("SHAPE", "RANK")
def shape_of(call: Call) -> None:
    x, pairs = _moved(call)
    y = call.node("Shape", x, end=-1) if pairs else call.node("Shape", x)
    call.give_stored(
        cast(call, call.node("Size", y) if call.operator.name == "RANK" else y, call.result.dtype)
    )


@translates("CONCATENATION")
def concatenation(call: Call) -> None:
    (axis, activation), order = call.options("ib"), call.shared_order(call.positions)
    parts = [call.real(position, order) for position in call.positions]
    call.give(call.node("Concat", *parts, axis=_axis(axis, order)), order, activation)


@translates("PACK")
def pack(call: Call) -> None:
    axis = call.options("ii")[1]
    parts = [call.node("Unsqueeze", call.stored(position), [axis]) for position in call.positions]
    call.give_stored(call.node("Concat", *parts, axis=axis))


@translates("UNPACK")
def unpack(call: Call) -> None:
    axis = call.options("ii")[1]
    parts = call.nodes(len(call.operator.outputs), "Split", call.stored(0), axis=axis)
    call.give_stored(*(call.node("Squeeze", part, [axis]) for part in parts))


@translates("SPLIT")
def split(call: Call) -> None:
    order, count = call.shared_order([1]), len(call.operator.outputs)
    parts = call.nodes(count, "Split", call.stored(1, order), axis=_axis(call.ints(0)[0], order))
    call.give_stored(*parts, order=order)


@translates("SPLIT_V")
def split_by_sizes(call: Call) -> None:
    order = call.shared_order([0])
    x, sizes, axis = call.stored(0, order), call.stored(1), _axis(call.ints(2)[0], order)
    if not call.is_constant(1) or -1 in call.ints(1):  # which stands for the rest
        sizes = cast(call, sizes, np.dtype(np.int64))
        length = call.node("Gather", call.node("Shape", x), axis)
        rest = call.node("Sub", length, call.node("Add", call.node("ReduceSum", sizes), 1))
        sizes = call.node("Where", call.node("Less", sizes, 0), rest, sizes)
    call.give_stored(*call.nodes(len(call.operator.outputs), "Split", x, sizes, axis=axis), order=order)


@translates("SLICE")
def take_slice(call: Call) -> None:
    begin, size = call.stored(1), call.stored(2)
    to_end = call.node("Less", size, np.zeros((), call.tensor(2).dtype))
    end = call.node("Where", to_end, np.array(_FAR, call.tensor(2).dtype), call.node("Add", begin, size))
    call.give_stored(call.node("Slice", _moved(call)[0], begin, end))


@translates("STRIDED_SLICE")
def strided_slice(call: Call) -> None:
    """Its strides must be constant."""
    *masks, ends_are_offsets = call.options("iiiii?")
    (x, pairs), steps = _moved(call), np.array(call.ints(3), np.int64)
    count = len(check_size([1] * len(steps)))
    no_begin, no_end, ellipsis, new, shrunk = ((m >> np.arange(count, dtype=np.int64)) & 1 > 0 for m in masks)
    new &= ~ellipsis
    shrunk &= ~(ellipsis | new)
    if ellipsis.sum() > 1 or (steps[shrunk] <= 0).any():
        raise ValueError("it may have one ellipsis, and an axis that it drops needs a positive stride")
    # The entries after an ellipsis count from the last axis.
    axes = np.arange(count) - (np.cumsum(ellipsis) > 0) * (count + pairs)
    if new.any():
        x = call.node("Unsqueeze", x, axes[new])
    begin, end = call.stored(1), call.stored(2)
    if ends_are_offsets:
        end = call.node("Add", begin, end)
    if len(cut := np.flatnonzero(~(ellipsis | new | shrunk))):
        far = np.where(steps > 0, _FAR, -_FAR).astype(call.tensor(1).dtype)
        limits = call.node("Where", no_begin, -far, begin), call.node("Where", no_end, far, end)
        x = call.node("Slice", x, *(call.node("Gather", one, cut) for one in limits), axes[cut], steps[cut])
    for i in sorted(np.flatnonzero(shrunk).tolist(), key=lambda i: -abs(axes[i])):  # so that none shifts
        x = call.node("Gather", x, 0 if no_begin[i] else call.node("Gather", begin, i), axis=int(axes[i]))
    call.give_stored(x)


@translates("REVERSE_V2")
def reverse(call: Call) -> None:
    axes = call.ints(1)
    starts, ends, steps = ([value] * len(axes) for value in (-1, -_FAR, -1))
    call.give_stored(call.node("Slice", call.stored(0), starts, ends, axes, steps))


def _pads(call: Call, position: int, order: Order = None) -> Operand:
    """From a pair for each axis to ONNX's: all the starts, and then all the ends."""
    if call.is_constant(position):
        pairs = np.array(call.ints(position), np.int64).reshape(-1, 2)
        return np.ravel((pairs[list(order)] if order else pairs).T)
    given = call.node("Gather", call.stored(position), order) if order else call.stored(position)
    return call.node("Reshape", call.node("Transpose", given), [-1])


@translates("PAD", "PADV2")
def pad(call: Call) -> None:
    order = NCHW if len(call.tensor(0).shape) == 4 else None
    x = call.real_on_output_grid(order)
    amounts = call.ints(1) if order and call.is_constant(1) else []
    is_plain = not call.has(2) and (call.result.type == "float32" or call.result.is_quantised)
    if len(amounts) == 8 and not any(amounts[:7]) and amounts[7] > 0 and is_plain:
        # More channels, as on MediaPipe's shortcuts. The layer before writes a concatenation in place.
        zeros = call.node("Expand", np.float32(0), _shape_with(call, x, 1, [amounts[7]]))
        call.give(call.node("Concat", x, zeros, axis=1), order)
    else:
        call.give(call.node("Pad", x, _pads(call, 1, order), call.real(2) if call.has(2) else ""), order)


@translates("MIRROR_PAD")
def mirror_pad(call: Call) -> None:
    if not call.options("b")[0]:
        order = call.shared_order([0])
        call.give(call.node("Pad", call.real(0, order), _pads(call, 1, order), mode="reflect"), order)
        return
    x, amounts = call.stored(0), call.ints(1)  # the edge is repeated too, for which ONNX has no mode
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        first = [call.node("Slice", x, [before - 1], [-_FAR], [axis], [-1])] if before else []
        last = [call.node("Slice", x, [-1], [-1 - after], [axis], [-1])] if after else []
        x = call.node("Concat", *first, x, *last, axis=axis)
    call.give_stored(x)


@translates("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def between_depth_and_space(call: Call) -> None:
    operator = "DepthToSpace" if call.operator.name == "DEPTH_TO_SPACE" else "SpaceToDepth"
    call.give_stored(call.node(operator, call.stored(0, NCHW), blocksize=call.options("i")[0]), order=NCHW)


def _shape_with(call: Call, x: str, axis: int, sizes: list[int], count: int = 1) -> str:
    """That of `x`, with these sizes in the place of `count` axes."""
    before, after = call.node("Shape", x, end=axis), call.node("Shape", x, start=axis + count)
    return call.node("Concat", before, sizes, after, axis=0)


def _unmerged(call: Call, x: str, axis: int, sizes: list[int]) -> str:
    return call.node("Reshape", x, _shape_with(call, x, axis, sizes))


def _merged(call: Call, x: str, axis: int) -> str:
    """With this axis and the next as one."""
    return call.node("Reshape", x, _shape_with(call, x, axis, [-1], 2))


@translates("SPACE_TO_BATCH_ND")
def space_to_batch(call: Call) -> None:
    blocks, rank = call.ints(1), len(call.tensor(0).shape)
    x = call.node("Pad", call.real(0), _pads(call, 2), "", range(1, len(blocks) + 1))
    for axis, block in reversed(list(enumerate(blocks, 1))):
        perm = axis + 1, *range(axis + 1), *range(axis + 2, rank + 1)
        x = _merged(call, call.node("Transpose", _unmerged(call, x, axis, [-1, block]), perm=perm), 0)
    call.give(x)


@translates("BATCH_TO_SPACE_ND")
def batch_to_space(call: Call) -> None:
    x, blocks, rank = call.stored(0), call.ints(1), len(call.tensor(0).shape)
    for axis, block in enumerate(blocks, 1):
        perm = *range(1, axis + 2), 0, *range(axis + 2, rank + 1)
        x = _merged(call, call.node("Transpose", _unmerged(call, x, 0, [block, -1]), perm=perm), axis)
    call.give_stored(call.node("Pad", x, call.node("Neg", _pads(call, 2)), "", range(1, len(blocks) + 1)))


@translates("TILE", "BROADCAST_TO", "GATHER_ND")
def as_in_onnx(call: Call) -> None:
    operator = {"TILE": "Tile", "BROADCAST_TO": "Expand", "GATHER_ND": "GatherND"}[call.operator.name]
    call.give_stored(call.node(operator, call.stored(0), call.stored(1)))


@translates("BROADCAST_ARGS")
def broadcast_shapes(call: Call) -> None:
    both = call.node("Expand", call.node("Expand", np.False_, call.stored(0)), call.stored(1))
    call.give_stored(cast(call, call.node("Shape", both), call.result.dtype))


@translates("FILL")
def fill(call: Call) -> None:
    call.give_stored(call.node("Expand", call.stored(1), call.stored(0)))


@translates("RANGE")
def number_range(call: Call) -> None:
    call.give_stored(call.node("Range", *map(call.stored, range(3))))


@translates("GATHER")
def gather(call: Call) -> None:
    """With `batch_dims`, the axis must be the next."""
    axis, batches = call.options("ii")
    batches += len(call.tensor(1).shape) * (batches < 0)
    if not batches:
        call.give_stored(call.node("Gather", call.stored(0), call.stored(1), axis=axis))
    elif batches in (axis, axis + len(call.tensor(0).shape)):
        indices = call.node("Unsqueeze", call.stored(1), [-1])
        call.give_stored(call.node("GatherND", call.stored(0), indices, batch_dims=batches))
    else:
        raise ValueError(f"with batch_dims={batches}, its axis must be {batches}, got {axis}")


@translates("EMBEDDING_LOOKUP")
def embedding_lookup(call: Call) -> None:
    if call.result.dtype.kind == "f":
        call.give(call.node("Gather", call.real(1), call.stored(0)))
    else:
        call.give_stored(call.node("Gather", call.stored(1), call.stored(0)))


@translates("SCATTER_ND")
def scatter(call: Call) -> None:
    zeros = call.node("Expand", np.zeros((), working_dtype(call.result.dtype)), call.stored(2))
    call.give_stored(call.node("ScatterND", zeros, call.stored(0), call.stored(1), reduction="add"))


@translates("ONE_HOT")
def one_hot(call: Call) -> None:
    indices, depth = call.stored(0), call.stored(1)
    beyond = cast(call, depth, call.tensor(0).dtype)  # in ONNX, a negative index counts from the end
    indices = call.node(
        "Where", call.node("Less", indices, np.zeros((), call.tensor(0).dtype)), beyond, indices
    )
    values = call.node("Concat", *(call.node("Reshape", call.stored(i), [1]) for i in (3, 2)), axis=0)
    call.give_stored(call.node("OneHot", indices, depth, values, axis=call.options("i")[0]))


@translates("WHERE")
def where(call: Call) -> None:
    call.give_stored(call.node("Transpose", call.node("NonZero", call.stored(0))))
