"""Checks the arrays of a call against a model's inputs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import cast
from .._checks.subclasses import refuse_masked
from .._graph import is_traced
from .model import Array, TensorInfo, quoted, shape_text


def checked(inputs: Sequence[TensorInfo], arrays: Sequence[Any]) -> tuple[Array, ...]:
    """One checked array for each input."""
    return tuple(map(_checked, inputs, arrays if len(arrays) == len(inputs) else gather(inputs, arrays, {})))


def gather(inputs: Sequence[TensorInfo], arrays: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
    """What was given by position and by name, in the inputs' order."""
    names = [info.name for info in inputs]

    def refuse(problem: str) -> TypeError:
        return TypeError(f"{problem}; the model's inputs are {', '.join(map(quoted, names)) or 'none'}")

    if len(arrays) > len(names):
        raise refuse(f"got {len(arrays)} arrays")
    given = dict(zip(names, arrays, strict=False))
    for name, value in named.items():
        if name in given or name not in names:
            raise refuse(f"input {quoted(name)} {'is given twice' if name in given else 'does not exist'}")
        given[name] = value
    for name in names:
        if name not in given:
            raise refuse(f"input {quoted(name)} is missing")
    return tuple([given[name] for name in names])


def _checked(info: TensorInfo, value: Any) -> Array:
    x = value if type(value) is np.ndarray or is_traced(value) else _array(info, value)
    if x.dtype != info.dtype:
        raise TypeError(f"input {quoted(info.name)} must be {info.dtype}, got {x.dtype}{_cast(x, info)}")
    if info.shape is not None and x.shape != info.shape and not _fits(x.shape, info.shape):
        raise ValueError(
            f"input {quoted(info.name)} must have shape {shape_text(info.shape)}, "
            f"got {x.shape}{_advice(x.shape, info.shape)}"
        )
    return x


def _cast(x: Array, info: TensorInfo) -> str:
    if x.dtype.kind not in "biuf":
        return ""
    if x.dtype.kind == "f" and info.quantization:
        scale, zero_point = info.quantization
        return f"; it is quantised, so round x / {scale:.6g} + {zero_point}, or give from_image a dtype"
    if x.dtype.kind == "f" and info.dtype == np.uint8:
        return "; it takes pixels from 0 to 255, such as frame[None], and not from_image's scaled ones"
    frames = ", or from_image for a camera's frame" if x.dtype == np.uint8 and x.ndim > 1 else ""
    return f"; use .astype('{info.dtype}'){frames}"


def _array(info: TensorInfo, value: Any) -> Array:
    if isinstance(value, Mapping):
        raise TypeError(f"input {quoted(info.name)} must be an array; pass a dict of inputs as net(**inputs)")
    refuse_masked(value, f"input {quoted(info.name)}")
    try:
        x = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"input {quoted(info.name)} must be something that np.asarray takes: {error}") from None
    if isinstance(value, list | tuple | int | float) and x.dtype.kind in "biuf" and info.dtype is not None:
        # Python's numbers have no dtype of their own, so they take the input's, if it can hold them.
        converted = cast(x, info.dtype)
        if info.dtype.kind == "f" or np.array_equal(converted, x):
            return converted
    return x


def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(w is None or w == n for n, w in zip(shape, wanted, strict=True))


def _advice(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> str:
    advice = ""
    if len(shape) + 1 == len(wanted) and wanted[0] in (1, None):
        shape, advice = (1, *shape), "; it lacks the batch axis, which x[None] adds"
    if len(shape) != len(wanted) or _fits(shape, wanted):
        return advice
    if len(shape) == 4:
        for axes, layouts in ((0, 3, 1, 2), "NHWC, not NCHW"), ((0, 2, 3, 1), "NCHW, not NHWC"):
            if _fits(tuple(shape[axis] for axis in axes), wanted):
                return f"{advice}; it looks transposed ({layouts}), which x.transpose{axes} mends"
    if not Counter(filter(None, wanted)) - Counter(shape):
        return f"{advice}; it looks transposed"
    return advice
