"""Quantised weights, which pass for floats until the compiler finds an integer route for their layer."""

import numpy as np

from .._checks.arrays import FLOAT32, Array, Floats
from .._checks.quiet import quiet
from .._core import address
from .frozen import frozen

INT8 = np.dtype(np.int8)


class _Source(np.ndarray):
    """Owns the floats. Every view of them leads back here, through `base`."""

    integers: Array
    scales: Floats  # broadcast to the integers' shape


@quiet
def dequantised(integers: Array, scales: Floats, zero_points: Floats) -> Floats:
    """`(integers - zero_points) * scales`. Both parameters broadcast."""
    centred = integers.astype(np.int16) - zero_points.astype(np.int16) if zero_points.any() else integers
    values: Floats = centred * scales
    if centred.dtype != INT8 and (centred.min(initial=0) < -128 or centred.max(initial=0) > 127):
        return values
    source = _Source(values.shape, FLOAT32, values.tobytes())
    source.integers = frozen(np.ascontiguousarray(centred), INT8)
    source.scales = np.broadcast_to(scales, values.shape)
    values = source.view(np.ndarray)
    return values


def as_integers(weight: Floats) -> tuple[Array, Floats] | None:
    """The int8 values behind filters of shape (K, ...), and each filter's scale; None if there are none."""
    source = weight.base
    while isinstance(source, np.ndarray) and not isinstance(source, _Source):
        source = source.base
    if not isinstance(source, _Source) or weight.size != source.size or min(weight.strides) < 0:
        return None
    if address(weight) != address(source):
        return None
    strides = [stride // FLOAT32.itemsize for stride in weight.strides]
    integers = np.ndarray(weight.shape, INT8, source.integers, 0, strides)
    # The scales may vary along one axis, and that must be the one of the filters.
    varying = [axis for axis, stride in enumerate(source.scales.strides) if stride and source.shape[axis] > 1]
    if not varying:
        return integers, np.full(len(weight), source.scales.flat[0], FLOAT32)
    axis = varying[0]
    if len(varying) > 1 or (source.shape[axis], source.strides[axis]) != (len(weight), weight.strides[0]):
        return None
    return integers, np.moveaxis(source.scales, axis, -1)[(0,) * (source.ndim - 1)]
