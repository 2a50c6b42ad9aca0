"""Attention"""

import math
from typing import Literal

import numpy as np

from ..._ops.attention import LARGEST_HEAD, Attention, attend
from ..model import Array
from .activations import softmax_along
from .common import cast, fits_into, like, same_dtype
from .indexing import gather
from .matrices import matmul
from .steps import numpy_step
from .table import Flag, Tensor, operator

_DOUBLE = 11  # ONNX's number for the type


def split_heads(x: Tensor, heads: int | None) -> Tensor:
    """(batch, length, heads * size) as (batch, heads, length, size)."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or heads < 0 or x.shape[2] % heads:
        raise ValueError(f"a tensor of shape {x.shape} can't be split into {heads} heads")
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).transpose((0, 2, 1, 3))


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.transpose((0, 2, 1, 3)).reshape((batch, length, heads * size))


def _within_reach(queries: int, keys: int, offset: Tensor, before: int, after: int) -> Array:
    """Which keys lie so near each query. A negative reach has no limit."""
    ahead = np.arange(keys) - np.arange(queries)[:, None] - offset
    near: Array = ((before < 0) | (-ahead <= before)) & ((after < 0) | (ahead <= after))
    return near


def _within_length(lengths: Array, queries: int, keys: int, before: int, after: int) -> Array:
    """The same, where the queries are the last of each sample's `lengths` keys."""
    lengths = lengths.astype(np.int64).reshape(-1, 1, 1, 1)
    near: Array = _within_reach(queries, keys, lengths - queries, before, after) & (np.arange(keys) < lengths)
    return near


def _and(mask: Tensor, seen: Tensor) -> Tensor:
    if mask is None:
        return seen
    return mask & seen if mask.dtype == bool else np.where(seen, mask, like(mask, -math.inf))


def _padded(mask: Tensor, keys: int) -> Tensor:
    """The keys beyond a short mask are hidden."""
    if not mask.ndim or mask.shape[-1] >= keys:
        return mask
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
    return np.pad(mask, widths, constant_values=0 if mask.dtype == bool else -math.inf)


def _spelled(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor,
    scale: float | None,
    softcap: float,
    dtype: np.dtype[np.generic],
) -> tuple[Tensor, list[Tensor]]:
    """The result, and the scores at each stage: scaled, capped, masked, and after the softmax in `dtype`."""
    (batch, heads, queries, depth), (groups, keys) = q.shape, k.shape[1:3]

    def by_groups(a: Tensor, b: Tensor) -> Tensor:
        rows = a.reshape((batch, groups, heads // groups * queries, a.shape[-1]))
        return matmul(rows, b).reshape((batch, heads, queries, b.shape[-1]))

    scale = 1 / math.sqrt(depth) if scale is None else scale
    root = math.sqrt(abs(scale))  # on each side, so that float16 does not overflow
    scaled = by_groups(q * like(q, math.copysign(root, scale)), (k * like(k, root)).transpose((0, 1, 3, 2)))
    masked = capped = np.tanh(scaled / like(q, softcap)) * like(q, softcap) if softcap > 0 else scaled
    if mask is not None:
        bias = np.where(mask, like(q, 0), like(q, -math.inf)) if mask.dtype == bool else mask
        masked = capped + fits_into(bias, capped.shape)
    weights = cast(softmax_along(cast(masked, dtype), 3), q.dtype) if masked.size else masked
    if mask is not None and keys:
        weights = np.where(np.all(masked == -math.inf, 3, keepdims=True), like(q, 0), weights)
    return by_groups(weights, cast(v, q.dtype)), [scaled, capped, masked, weights]


@operator("Attention", since=23, results=4)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor = None,
    past_key: Tensor = None,
    past_value: Tensor = None,
    lengths: Tensor = None,
    *,
    is_causal: Flag = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Literal[1, 10, 11, 16] | None = None,
    result_count: int,
) -> Tensor:
    """In float32 it is one step that stores no scores, unless they are an output or have a `softcap`."""
    same_dtype(q, k)
    if q.dtype.kind != "f" or v.dtype.kind != "f":
        raise TypeError(f"its inputs must be of floats, got {q.dtype} and {v.dtype}")
    if (past_key is None) != (past_value is None) or not (past_key is None or lengths is None):
        raise ValueError("past keys need past values, and exclude nonpad_kv_seqlen")
    if min(left_window_size, right_window_size) < -1:
        raise ValueError(
            f"its window sizes must be at least -1, got {left_window_size} and {right_window_size}"
        )
    merges, offset = q.ndim == 3, 0
    q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    if past_key is not None:
        same_dtype(k, past_key)
        same_dtype(v, past_value)
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
        offset = past_key.shape[2]
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None:
        mask = _padded(mask if mask.dtype == bool else cast(mask, q.dtype), keys)

    dtype = np.result_type(q.dtype, {1: np.float32, _DOUBLE: np.float64}.get(softmax_precision or 0, q.dtype))
    is_small = q.shape[3] <= LARGEST_HEAD and v.shape[3] <= LARGEST_HEAD
    is_one_step = q.dtype == v.dtype == dtype == np.float32 and result_count < 4 and softcap <= 0 and is_small
    reach = left_window_size, 0 if is_causal else right_window_size
    causal_offset = None
    if lengths is not None:
        if lengths.shape != q.shape[:1]:
            raise ValueError(f"nonpad_kv_seqlen must have shape {q.shape[:1]}, got {lengths.shape}")
        shape = q.shape[0], 1, queries, keys
        mask = _and(mask, numpy_step(_within_length, lengths, queries, keys, *reach, shape=shape, dtype=bool))
    elif reach == (-1, 0) and is_one_step:
        causal_offset = offset
    elif reach != (-1, -1):
        mask = _and(
            mask, numpy_step(_within_reach, queries, keys, offset, *reach, shape=(queries, keys), dtype=bool)
        )

    if is_one_step:
        y, scores = attend((q, k, v), mask, scale, causal_offset, grouped=True), None
    else:
        Attention(1, grouped=True).shape(*((*x.shape[:3], 1) for x in (q, k, v)))  # for its errors
        y, stages = _spelled(q, k, v, mask, scale, softcap, dtype)
        scores = stages[qk_matmul_output_mode]
    y = merge_heads(y) if merges else y
    return y if result_count == 1 else (y, k, v, scores)[:result_count]


@operator("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    positions: Tensor = None,
    *,
    interleaved: Flag = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    same_dtype(x, cosines, sines)
    heads = split_heads(x, num_heads).transpose((0, 2, 1, 3))
    batch, length, count, size = heads.shape
    turned = rotary_embedding_dim or size
    if turned % 2 or not 0 < turned <= size:
        raise ValueError(f"it can't rotate {turned} of a head's {size} values in pairs")
    if positions is not None:
        cosines, sines = gather(cosines, positions), gather(sines, positions)
    if cosines.shape != sines.shape or cosines.ndim != 3 or cosines.shape[2] != turned // 2:
        raise ValueError(
            f"it needs {turned // 2} angles a token, got shapes {cosines.shape} and {sines.shape}"
        )
    cosines, sines = (fits_into(t, (batch, length, turned // 2))[:, :, None] for t in (cosines, sines))
    if interleaved:
        a, b = heads[..., 0:turned:2], heads[..., 1:turned:2]
    else:
        a, b = heads[..., : turned // 2], heads[..., turned // 2 : turned]
    parts = [a * cosines + b * -sines, a * sines + b * cosines]
    if interleaved:
        parts = [np.stack(parts, 4).reshape((batch, length, count, turned))]
    y = np.concatenate([*parts, heads[..., turned:]] if turned < size else parts, 3)
    return y.reshape(x.shape) if x.ndim == 3 else y.transpose((0, 2, 1, 3))
