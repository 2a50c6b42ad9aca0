"""A constant tensor's values and quantisation, as arrays."""

import math
from typing import Any, cast

import numpy as np

from .._core import address
from .._model.model import Array, check_size, frozen, quoted, working_dtype
from .flatbuffer import Table, damaged
from .schema import Tensor

_INDEX_TYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype("<i4"),
    2: np.dtype("<u2"),
    3: np.dtype("u1"),
}  # SparseIndexVector
_SMALL = 2**12  # bytes; a view of so few is not worth keeping the whole file for


def values_of(tensor: Tensor) -> Array:
    """Large ones are views of the file. Halves become float32, and complex numbers pairs on a last axis."""
    data, dtype, count = tensor.data, tensor.dtype, math.prod(check_size(tensor.shape))
    bits = {"int4": 4, "bfloat16": 16}.get(tensor.type, 8 * dtype.itemsize)
    if tensor.sparsity:
        count = 8 * len(data) // bits
    if len(data) != (needed := (count * bits + 7) // 8):
        raise damaged(f"tensor {quoted(tensor.name)} needs {needed} bytes, and has {len(data)}")
    values: Array
    if tensor.type == "int4":
        pairs = np.frombuffer(data, np.int8)
        values = (np.stack([pairs << 4, pairs], 1) >> 4).ravel()[:count]
    elif tensor.type == "bfloat16":
        values = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif tensor.type == "bool":
        values = np.frombuffer(data, np.uint8) != 0
    else:
        whole = np.frombuffer(cast(bytes, data.obj), np.uint8)  # so that the view's owner is `bytes`
        start = address(np.frombuffer(data, np.uint8)) - address(whole) if count else 0
        values = whole[start : start + needed].view(dtype).astype(working_dtype(dtype), copy=False)
    values = _dense(tensor, values) if tensor.sparsity else values.reshape(tensor.shape)
    if tensor.type == "complex64":
        values = np.stack([values.real, values.imag], -1)
    is_view = not values.flags.writeable and values.flags.aligned and values.nbytes > _SMALL
    return values if is_view else frozen(values)


def _dense(tensor: Tensor, values: Array) -> Array:
    """Each level of the traversal is dense, or compressed as CSR's columns are. Blocks add levels."""
    sparsity, shape = tensor.sparsity, tensor.shape
    order, blocked, levels = sparsity.numbers(0), sparsity.numbers(1), sparsity.tables(2)
    problem = damaged(f"the sparse indices of tensor {quoted(tensor.name)} don't fit it")
    rank = len(shape) + len(blocked)
    if sorted(order) != list(range(rank)) or len(levels) != rank or not {*blocked} <= {*range(len(shape))}:
        raise problem
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis in blocked:
        block = levels[order.index(len(sizes))].scalar(1, "i")
        if block < 1 or sizes[axis] % block:
            raise problem
        sizes, strides = [*sizes, block], [*strides, strides[axis]]
        sizes[axis] //= block
        strides[axis] *= block

    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.scalar(0, "b") == 0:
            if level.scalar(1, "i") != sizes[axis]:
                raise problem
            places = (places[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts, indices = np.diff(_index_vector(level, 2)), _index_vector(level, 4)
        fits = len(counts) == len(places) and counts.sum() == len(indices) and (counts >= 0).all()
        if not fits or ((indices < 0) | (indices >= sizes[axis])).any():
            raise problem
        places = np.repeat(places, counts.astype(np.intp)) + indices * strides[axis]
    if len(places) != len(values):
        raise problem
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values
    return dense.reshape(shape)


def _index_vector(level: Table, field: int) -> Array:
    dtype = _INDEX_TYPES.get(level.scalar(field, "B"), _INDEX_TYPES[1])
    indices: Array = np.frombuffer(level.table(field + 1).raw(0, dtype.itemsize), dtype).astype(np.int64)
    return indices


def grid_of(tensor: Tensor) -> tuple[Array, Array]:
    """A quantised tensor's scales and zero points: scalars, or vectors along its `axis`."""
    scales, zeros, dtype = tensor.scales, tensor.zero_points, tensor.dtype
    if not zeros.size:
        zeros = np.zeros(1, np.int64)
    if len(scales) == 1:  # most are, and NumPy is slow at that
        is_valid = 0 < scales.item() < math.inf and len(zeros) == 1
    else:
        is_valid = tensor.axis >= 0 and tensor.shape[tensor.axis :][:1] == scales.shape
        is_valid = (
            is_valid and len(zeros) in (1, len(scales)) and 0 <= scales.min() <= scales.max() < math.inf
        )
    narrow = zeros.astype(dtype)
    if not is_valid or narrow.tolist() != zeros.tolist():
        raise damaged(f"the scales or zero points of tensor {quoted(tensor.name)} don't fit it")
    return frozen(scales.squeeze()), frozen(narrow.squeeze())
