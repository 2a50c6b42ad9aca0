"""What ONNX Runtime's optimiser makes of transformers"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from ..model import OLDEST_OPSET, Array, ModelNode
from .activations import gelu, sigmoid
from .attention import attention, merge_heads, rotary_embedding, split_heads
from .common import cast, fits_into, like
from .indexing import gather
from .matrices import gemm, matmul
from .normalisation import layer_norm, rms_norm
from .quantised_microsoft import matmul_integer_to_float
from .steps import numpy_step
from .table import Flag, Ints, Tensor, find, operator


def _plus(x: Tensor, bias: Tensor) -> Tensor:
    return x if bias is None else x + fits_into(bias, x.shape)


@operator("com.microsoft.Gelu")
def plain_gelu(x: Tensor) -> Tensor:
    return gelu(x)


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return gelu(_plus(x, bias))


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor = None) -> Tensor:
    return gelu(_plus(x, bias), approximate="tanh")


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * sigmoid(x if alpha == 1 else x * like(x, alpha))


def _transposed(x: Tensor, batch: int, matrix: int) -> Tensor:
    """With `batch`, the matrices' rows are the first axis."""
    if x.ndim < 2 or not (batch or matrix):
        return x
    *outer, rows = (*range(1, x.ndim - 1), 0) if batch else range(x.ndim - 1)
    return x.transpose((*outer, x.ndim - 1, rows) if matrix else (*outer, rows, x.ndim - 1))


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
    transBatchA: Flag = 0,
    transBatchB: Flag = 0,
) -> Tensor:
    y = matmul(_transposed(a, transBatchA, transA), _transposed(b, transBatchB, transB))
    return y if alpha == 1 else y * like(y, alpha)


@operator("com.microsoft.FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    activation: Literal[
        "Elu",
        "HardSigmoid",
        "LeakyRelu",
        "Relu",
        "Selu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
        "ThresholdedRelu",
    ],
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> Tensor:
    curve = find(activation, OLDEST_OPSET)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    attributes = {
        name: value for name, value in given.items() if value is not None and name in curve.attributes
    }
    return curve.function(gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB), **attributes)


@operator("SimplifiedLayerNormalization")
def simplified_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return rms_norm(x, scale, axis=axis, epsilon=epsilon)


def _no_statistics(node: ModelNode) -> Iterator[str]:
    if any(node.outputs[1:3]):
        yield "does not give the mean and deviation, which are for training"


@operator("com.microsoft.SkipLayerNormalization", results=4, check=_no_statistics)
def skip_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor = None,
    bias: Tensor = None,
    *,
    epsilon: float = 1e-12,
    result_count: int,
) -> Tensor:
    total = _plus(_plus(x, bias), skip)
    y = layer_norm(total, scale, shift, epsilon=epsilon, result_count=1)
    return y if result_count == 1 else (y, total, total, total)[:result_count]


@operator("com.microsoft.SkipSimplifiedLayerNormalization", results=4, check=_no_statistics)
def skip_simplified_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor = None, *, epsilon: float = 1e-12, result_count: int
) -> Tensor:
    total = _plus(_plus(x, bias), skip)
    y = rms_norm(total, scale, epsilon=epsilon)
    return y if result_count == 1 else (y, total, total, total)[:result_count]


@operator("com.microsoft.EmbedLayerNormalization", results=3)
def embed_norm(
    ids: Tensor,
    segment_ids: Tensor = None,
    words: Tensor = None,
    positions: Tensor = None,
    segments: Tensor = None,
    scale: Tensor = None,
    shift: Tensor = None,
    mask: Tensor = None,
    position_ids: Tensor = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Flag = 1,
    result_count: int,
) -> Tensor:
    if words is None or positions is None or scale is None or (segments is None) != (segment_ids is None):
        raise ValueError("it lacks an embedding, its scale or its segment ids")
    if ids.ndim != 2:
        raise ValueError(f"its ids must have shape (batch, length), got {ids.shape}")
    places = positions[: ids.shape[1]] if position_ids is None else gather(positions, position_ids)
    total = _plus(
        _plus(gather(words, ids), places), None if segments is None else gather(segments, segment_ids)
    )
    y = layer_norm(total, scale, shift, epsilon=epsilon, result_count=1)
    if result_count == 1:
        return y
    if mask is None:
        lengths = numpy_step(np.zeros, ids.shape[0], np.int32, shape=ids.shape[:1], dtype=np.int32)
    else:
        lengths = cast(np.sum(mask == 1, 1), np.int32)
    return (y, lengths, total)[:result_count]


def _as_bias(mask: Array, batch: int, keys: int, fill: Array) -> Array:
    if mask.ndim > 1:
        seen = mask > 0
    else:
        places, starts = np.arange(keys), mask[batch:, None] if len(mask) > batch else 0
        seen = (starts <= places) & (places < mask[:batch, None])
    return np.where(seen, like(fill, 0), fill)


def _padding_bias(mask: Tensor, q: Tensor, keys: int, fill: float) -> Tensor:
    """A mask has a flag for each key; or each sample's end, and then perhaps each one's start."""
    batch = q.shape[0]
    if mask.ndim not in (2, 3) and mask.shape not in ((batch,), (2 * batch,)):
        raise ValueError(f"a mask of shape {mask.shape} is not supported for a batch of {batch}")
    shape = mask.shape if mask.ndim > 1 else (batch, keys)
    bias = numpy_step(_as_bias, mask, batch, keys, like(q, fill), shape=shape, dtype=q.dtype)
    if bias.shape[-1] != keys:
        raise ValueError(f"a mask of shape {mask.shape} is not for {keys} keys")
    return bias[:, None, None] if bias.ndim == 2 else bias[:, None]


@operator("com.microsoft.MultiHeadAttention", results=3)
def multi_head_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    score_bias: Tensor = None,
    past_key: Tensor = None,
    past_value: Tensor = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: Flag = 0,
    result_count: int,
) -> Tensor:
    """Queries, keys and values must be separate inputs, and the cache must not be a shared buffer."""
    if bias is not None:
        width = q.shape[-1]
        q = _plus(q, bias[:width])
        if k.ndim == 3:  # otherwise they are a cache, which has its bias
            k, v = _plus(k, bias[width : 2 * width]), _plus(v, bias[2 * width :])
    q, k, v = (split_heads(x, num_heads) for x in (q, k, v))
    if mask is not None:
        keys = k.shape[2] + (0 if past_key is None else past_key.shape[2])
        padding = _padding_bias(mask, q, keys, mask_filter_value)
        score_bias = padding if score_bias is None else score_bias + padding
    y, k, v = attention(
        q,
        k,
        v,
        score_bias,
        past_key,
        past_value,
        is_causal=unidirectional,
        scale=scale or None,
        result_count=3,
    )
    return merge_heads(y) if result_count == 1 else (merge_heads(y), k, v)[:result_count]


@operator("com.microsoft.Attention", results=2)
def self_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    past: Tensor = None,
    score_bias: Tensor = None,
    *,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = (),
    scale: float = 0.0,
    unidirectional: Flag = 0,
    result_count: int,
) -> Tensor:
    options = {
        "mask_filter_value": mask_filter_value,
        "num_heads": num_heads,
        "scale": scale,
        "unidirectional": unidirectional,
    }
    projected = _plus(matmul(x, weights), bias)
    return _attend_within(projected, qkv_hidden_sizes, mask, score_bias, past, options, result_count)


@operator("com.microsoft.QAttention", results=2)
def quantised_self_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor = None,
    x_zero: Tensor = None,
    weight_zero: Tensor = None,
    past: Tensor = None,
    *,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
    result_count: int,
) -> Tensor:
    options = {
        "mask_filter_value": mask_filter_value,
        "num_heads": num_heads,
        "scale": scale,
        "unidirectional": unidirectional,
    }
    projected = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _attend_within(projected, (), mask, None, past, options, result_count)


def _attend_within(
    projected: Tensor,
    sizes: Ints,
    mask: Tensor,
    score_bias: Tensor,
    past: Tensor,
    options: dict[str, Any],
    result_count: int,
) -> Tensor:
    """Of Q, K and V side by side. A second result is the new cache."""
    sizes = sizes or (projected.shape[-1] // 3,) * 3
    if len(sizes) != 3 or min(sizes) < 1 or sum(sizes) != projected.shape[-1]:
        raise ValueError(f"its weights' {projected.shape[-1]} columns are not those of Q, K and V, {sizes}")
    q, k, v = np.split(projected, [sizes[0], sizes[0] + sizes[1]], -1)
    cache = () if past is None else (past[0], past[1])
    y, k, v = multi_head_attention(q, k, v, None, mask, score_bias, *cache, **options, result_count=3)
    return y if result_count == 1 else (y, np.stack([k, v]))


def _counted_from(first: Array, length: int) -> Array:
    positions: Array = first.reshape(1, 1) + np.arange(length, dtype=first.dtype)
    return positions


@operator("com.microsoft.RotaryEmbedding")
def rotary(
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: Flag = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    if scale != 1:
        raise ValueError(f"its scale must be 1, got {scale}")
    if positions.ndim < 2:
        positions = numpy_step(_counted_from, positions, x.shape[-2], shape=(1, x.shape[-2]))
    heads = num_heads or x.shape[-1] // (2 * cosines.shape[-1])
    return rotary_embedding(
        x,
        cosines,
        sines,
        positions,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )
