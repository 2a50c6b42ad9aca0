"""Checks of array arguments, and the handling of `out`."""

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import LINE_BYTES, address, may_overlap
from .arguments import show
from .quiet import quiet
from .subclasses import refuse_masked

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Shape: TypeAlias = tuple[int, ...]

FLOAT32 = np.dtype(np.float32)


class Symbol:
    """Stands for an array while a function is traced. Operations are recorded on it, not run."""

    __slots__ = ()

    def record(self, operation: Any, inputs: Sequence[Any], out: object = None) -> Any:
        raise NotImplementedError


def array_of(value: ArrayLike, name: str, kinds: str, description: str, traceable: bool = False) -> Array:
    if type(value) is not np.ndarray:
        refuse_masked(value, name)
    try:
        array: Array = value if traceable and isinstance(value, Symbol) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None
    except (TypeError, RuntimeError) as error:  # such as a tensor that requires gradients
        raise TypeError(f"{name} must be something that np.asarray takes: {error}") from None
    if array.dtype.kind not in kinds:
        raise TypeError(f"{name} must hold {description}, got {array.dtype if array.ndim else show(value)}")
    return array


def numbers(value: ArrayLike, name: str) -> Array:
    return array_of(value, name, "biufc", "numbers", traceable=True)


def reals(value: Any, name: str, traceable: bool = False) -> Array:
    return array_of(value, name, "biuf", "real numbers", traceable)


def real(value: Any, name: str) -> float:
    array = reals(value, name)
    if array.ndim or math.isnan(array):
        raise ValueError(f"{name} must be one number, got {show(value)}")
    return float(array)


def parameters(value: ArrayLike, name: str) -> Floats:
    """Weights, biases and scales, of any real type, as dense float32."""
    array = reals(value, name)
    return dense(array if array.dtype == FLOAT32 else cast(array, FLOAT32))


@quiet
def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype)


def per_channel(value: ArrayLike, name: str, channels: int, traceable: bool = False) -> Array:
    array = reals(value, name, traceable)
    if array.shape != (channels,):
        raise ValueError(f"{name} must have shape ({channels},), one value a channel, got {array.shape}")
    return array


def floats(value: ArrayLike, name: str) -> Floats:
    """Data, which must be float32 already: a silent cast would cost more than many a kernel does."""
    if type(value) is np.ndarray and value.dtype is FLOAT32:
        return value
    if isinstance(value, list | tuple):
        return parameters(value, name)
    array = numbers(value, name)
    if array.dtype != FLOAT32:
        frames = ", or from_image for a camera's frame" if array.dtype == np.uint8 else ""
        raise TypeError(f"{name} must be float32, got {array.dtype}; use {name}.astype(np.float32){frames}")
    return array


def dense(array: Array) -> Array:
    """The array as the kernels need it, C-contiguous and aligned; a copy only if it isn't."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def aligned_empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """An array that starts a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size > sys.maxsize - LINE_BYTES:
        raise MemoryError(f"{size} bytes are more than this process can address")
    room = np.empty(size + LINE_BYTES, np.uint8)
    start = -address(room) % LINE_BYTES
    return room[start : start + size].view(dtype).reshape(shape)


def allocate(shape: Shape, dtype: np.dtype[Any] = FLOAT32) -> Array:
    """One that is large enough for threads to share starts a cache line, so each can write whole ones."""
    try:
        if 4096 <= math.prod(shape) <= sys.maxsize // 32:
            return aligned_empty(shape, np.dtype(dtype))
        return np.empty(shape, dtype)
    except ValueError:
        raise ValueError(f"a result of shape {shape} is more than {sys.maxsize} bytes can hold") from None


def destination(out: Array | None, shape: Shape, dtype: np.dtype[Any] = FLOAT32) -> Array:
    """Checks `out`, and gives the array that a kernel should write. Pass both to `deliver` afterwards."""
    if out is None:
        return allocate(shape, dtype)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    if type(out) is not np.ndarray:
        refuse_masked(out, "out")
    if out.dtype != dtype:
        raise TypeError(f"out must have dtype {dtype}, got {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    flags = out.flags
    if not flags.writeable:
        raise ValueError("out must be writable, got a read-only array")
    if not flags.c_contiguous:
        raise ValueError(f"out must be C-contiguous, got strides {out.strides}")
    return out if flags.aligned else allocate(shape, dtype)


def deliver(written: Array, out: Array | None) -> Array:
    if out is None or out is written:
        return written
    np.copyto(out, written)
    return out


def refuse_overlap(out: Array | None, name: str, array: object, *, may_be_out: bool = False) -> None:
    if not isinstance(out, np.ndarray) or not isinstance(array, np.ndarray) or (may_be_out and array is out):
        return
    if not may_overlap(out, array) or not np.shares_memory(out, array):
        return
    if not may_be_out:
        raise ValueError(f"out must not overlap {name}, but they share memory")
    if not array.flags.c_contiguous or array.ctypes.data != out.ctypes.data:
        raise ValueError(f"out may be {name} itself, but must not otherwise overlap it")
