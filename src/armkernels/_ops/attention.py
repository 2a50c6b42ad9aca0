"""Scaled dot-product attention, as one step that never stores its scores."""

import enum
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import flag
from .._checks.arrays import FLOAT32, Array, Floats, Shape, cast, floats, numbers, real
from .._checks.shapes import broadcast_shapes, broadcasts_to
from .._planner import Machine
from .._planner.problem import even_block
from .._planner.tuning import READ_WEIGHT
from .._program import Loop, NumpyStep, Operands, Order, Step, View, loop_fields
from .._sizes import derived, present, smaller
from .operation import Lowering, Operation, apply

LARGEST_HEAD = 4096  # a score is one float32 sum, which would drift if it were longer
_MOST_QUERIES, _MOST_KEYS = 128, 256  # in a block
_LEAST_QUERIES = 16  # that are worth packing the keys again for


class Masking(enum.IntEnum):
    """What the mask does to the scaled scores."""

    UNMASKED = 0
    ADD = 1
    FILL_WHERE_FALSE = 2
    FILL_WHERE_TRUE = 3


class Zeroing(enum.IntEnum):
    """The queries that give 0 where softmax gives NaN. An empty row's scores are all -inf."""

    NO_ROWS = 0
    EMPTY_ROWS = 1
    NAN_ROWS = 2


@derived
def _blocks(heads: int, sizes: Shape, machine: Machine) -> tuple[int, int, int]:
    """The threads, an item's queries, and the keys that it takes at once."""
    queries, keys, depth, width = sizes
    work = heads * max(queries, READ_WEIGHT) * keys * machine.vectors(depth + width)
    threads = machine.for_work(work).threads
    parts = -(-queries // _MOST_QUERIES)
    while heads * parts % threads and heads * parts < 8 * threads and queries > parts * 2 * _LEAST_QUERIES:
        parts += 1  # until the threads get even shares
    most_keys = min(_MOST_KEYS, machine.l1 // max(depth, width))
    unit = math.lcm(machine.panel, machine.line)
    block_queries = even_block(queries, -(-queries // parts) + machine.sum_rows - 1, machine.sum_rows)
    return threads, block_queries, even_block(keys, most_keys, unit)


def _with_dense_rows(into: Lowering, view: View) -> View:
    return view if view.strides[-1] == 1 or view.shape[-1] == 1 else into.dense_input(view)


def _in_groups(view: View, groups: int) -> View:
    """Splits the axis of heads in two. One head serves all groups."""
    *outer, heads, rows, columns = view.shape
    grouped = view.reshape((*outer, *((1, 1) if heads == 1 else (groups, heads // groups)), rows, columns))
    assert grouped
    return grouped


class Attention(Operation):
    """Of queries (..., L, E), keys (..., S, E), values (..., S, V) and perhaps a mask. Heads are axis -3."""

    name = "attention"
    reads_any_strides = True  # but for negative ones

    scale: float
    masking: Masking = Masking.UNMASKED
    fill: float = -math.inf
    zeroing: Zeroing = Zeroing.EMPTY_ROWS
    causal_offset: int | None = None  # query i sees the keys up to i plus this, which is not negative
    grouped: bool = False  # each head of keys and values serves several heads of queries

    def shape(self, *shapes: Shape) -> Shape:
        q, k, v, *mask = shapes

        def refusal(rule: str) -> ValueError:  # printing a free size pins it, so only on failure
            return ValueError(f"{rule}, got shapes {shapes[0]}, {shapes[1]} and {shapes[2]}")

        if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
            raise refusal("query, key and value must be (..., L, E), (..., S, E) and (..., S, V)")
        if q[-1] > LARGEST_HEAD or v[-1] > LARGEST_HEAD or q[-1] < 1:
            raise refusal(f"a head's size must be from 1 to {LARGEST_HEAD}")
        if self.grouped:
            if min(len(q), len(k), len(v)) < 3 or k[-3] != v[-3] or k[-3] < 1 or q[-3] % k[-3]:
                raise refusal("key and value must have one number of heads, which divides query's")
            k, v = ((*shape[:-3], 1, *shape[-2:]) for shape in (k, v))
        try:
            batch = broadcast_shapes(q[:-2], k[:-2], v[:-2])
        except ValueError:
            raise refusal("the batch axes of query, key and value must broadcast") from None
        scores = *batch, q[-2], k[-2]
        if mask and not broadcasts_to(mask[0], scores):
            raise ValueError(f"attn_mask must broadcast to the scores' shape {scores}, got {mask[0]}")
        return *batch, q[-2], v[-1]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        """Heads lie side by side, as the next layer reads them. With three axes the first may be a batch."""
        rank, strides = len(shape), present(inputs[0].strides)
        has_heads = rank > 3 or (len(strides) == 3 and strides[0] < strides[1])
        return (*range(rank - 3), rank - 2, rank - 3, rank - 1) if has_heads else None

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        q, k, v, *masks = inputs
        sizes = queries, keys, depth, width = q.shape[-2], k.shape[-2], q.shape[-1], v.shape[-1]
        if keys == 0:
            into.add(NumpyStep(np.zeros, (), output, (output.shape, output.dtype)))
            return
        q, v = _with_dense_rows(into, q), _with_dense_rows(into, v)
        k = k if k.strides[-2] == 1 else _with_dense_rows(into, k)
        output = output if output.strides[-1] == 1 or width == 1 else into.dense_output(output)
        masks = [_with_dense_rows(into, mask.broadcast((*mask.shape[:-1], keys))) for mask in masks]
        views = [q, k, v, output, *(mask.broadcast((*output.shape[:-1], keys)) for mask in masks)]
        if self.grouped:
            views = [_in_groups(view, k.shape[-3]) for view in views]
        batch = views[3].shape[:-2]
        views = [view.broadcast((*batch, *view.shape[-2:])) for view in views]
        q, k, v, output, *masks = views
        threads, block_queries, block_keys = _blocks(math.prod(batch), sizes, into.machine(output))

        def loops(views: Sequence[View]) -> object:
            strides = [tuple([view.strides[axis] for view in views]) for axis in range(len(batch))]
            return loop_fields(list(map(Loop, batch, strides)))

        plan = {
            "queries": queries,
            "keys": keys,
            "depth": depth,
            "width": width,
            "q_stride": q.strides[-2],
            "k_stride": k.strides[-2],
            "k_depth_stride": 1 if depth == 1 else k.strides[-1],
            "v_stride": v.strides[-2],
            "mask_stride": masks[0].strides[-2] if masks else 0,
            "output_stride": output.strides[-2],
            "block_queries": block_queries,
            "block_keys": block_keys,
            "masking": int(self.masking),
            "zeroing": int(self.zeroing),
            "reach": keys if self.causal_offset is None else smaller(keys, self.causal_offset + 1),
            "heads": loops(views[:4]),
            "masks": loops(masks),
        }
        numbers = cast(np.array([self.scale, self.fill]), FLOAT32)
        operands = Operands(q=q, k=k, v=v, mask=masks[0] if masks else None, numbers=numbers, output=output)
        into.add(Step("attention", plan, operands, threads))


def attend(
    arrays: Sequence[Array],
    mask: Array | None,
    scale: float | None,
    causal_offset: int | None,
    grouped: bool,
    out: Floats | None = None,
) -> Floats:
    """Of float32 queries, keys and values. A boolean mask says which keys are seen."""
    inputs, masking = dict(zip(("query", "key", "value"), arrays, strict=True)), Masking.UNMASKED
    if mask is not None:
        inputs["attn_mask"], masking = mask, Masking.FILL_WHERE_FALSE if mask.dtype == bool else Masking.ADD
    for name, array in inputs.items():
        if isinstance(array, np.ndarray) and min(array.strides, default=0) < 0:
            inputs[name] = array.copy()
    if scale is None:
        scale = 1 / math.sqrt(math.prod(arrays[0].shape[-1:]) or 1)
    result: Floats = apply(
        Attention(scale, masking, causal_offset=causal_offset, grouped=grouped), inputs, out
    )
    return result


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    out: Floats | None = None,
) -> Floats:
    """Compute `softmax(query @ key.T * scale + attn_mask) @ value`: PyTorch's `scaled_dot_product_attention`.

    The shapes are `(..., L, E)`, `(..., S, E)` and `(..., S, V)`, with `E` and `V` at most 4096. The result
    is `(..., L, V)`. Transposed and sliced views are read in place, and the scores are never stored.

    - `attn_mask` broadcasts to `(..., L, S)`. It is float32, or boolean with `True` for the keys that count.
    - `is_causal` also hides from query `i` the keys after `i`. A query that sees no key gives zeros.
    - `scale` is `1 / sqrt(E)` by default, and `dropout_p` must be 0.
    - With `enable_gqa`, each head (axis -3) of `key` and `value` serves several consecutive heads of `query`.

    >>> import armkernels as ak
    >>> ak.attention([[1], [1]], [[1], [1]], [[2], [6]], is_causal=True)
    array([[2.],
           [4.]], dtype=float32)
    """
    arrays = floats(query, "query"), floats(key, "key"), floats(value, "value")
    mask = None if attn_mask is None else numbers(attn_mask, "attn_mask")
    if mask is not None and mask.dtype not in (bool, FLOAT32):
        if not isinstance(attn_mask, list | tuple) or mask.dtype.kind != "f":  # 0 and 1 could mean either
            raise TypeError(f"attn_mask must be bool or float32, got {mask.dtype}")
        mask = cast(mask, FLOAT32)
    if real(dropout_p, "dropout_p"):
        raise ValueError(f"dropout_p must be 0, since there is no training, got {dropout_p}")
    scale = None if scale is None else real(scale, "scale")
    offset = 0 if flag(is_causal, "is_causal") else None
    return attend(arrays, mask, scale, offset, flag(enable_gqa, "enable_gqa"), out)
