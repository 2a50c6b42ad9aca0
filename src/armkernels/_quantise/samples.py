"""Files of sample inputs."""

import zipfile
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._model.model import Array, TensorInfo, quoted, shape_text

Tensors: TypeAlias = dict[str, Array]


def read_samples(files: Sequence[str], inputs: Sequence[TensorInfo]) -> list[Tensors]:
    samples = []
    for file in files:
        try:
            arrays = _arrays(file, [info.name for info in inputs])
            stacks = {info.name: _stack(arrays[info.name], info) for info in inputs}
            if len(inputs) == 1 and len(shape := inputs[0].shape or ()) == 4 and shape[0] is None:
                # A free batch of images. One by one, a trial can take just a few.
                stacks = {name: x.reshape(-1, 1, *x.shape[2:]) for name, x in stacks.items()}
            if len(counts := set(map(len, stacks.values()))) != 1 or 0 in counts:
                raise ValueError(f"each input needs as many samples, and at least one; got {sorted(counts)}")
        except (EOFError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError(f"{file}: {error}") from None
        samples += [{name: x[i, ...] for name, x in stacks.items()} for i in range(counts.pop())]
    return samples


def _arrays(file: str, names: list[str]) -> Tensors:
    with open(file, "rb") as stream:
        if not stream.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("samples must be .npy or .npz files, of inputs as the model takes them")
        stream.seek(0)
        stored = np.load(stream)
        arrays = {"": stored} if isinstance(stored, np.ndarray) else dict(stored)
    if len(arrays) == len(names) == 1:
        return dict(zip(names, arrays.values(), strict=True))
    if missing := [name for name in names if name not in arrays]:
        raise ValueError(f"it must be a .npz with each input by name, and lacks {quoted(missing[0])}")
    return arrays


def _stack(x: Array, info: TensorInfo) -> Array:
    """One sample or several, along a new first axis."""
    if info.dtype is not None and getattr(x, "dtype", None) != info.dtype:
        x = np.asarray(x)
        if x.dtype.kind != info.dtype.kind or (x.dtype.kind != "f" and (x.astype(info.dtype) != x).any()):
            raise ValueError(f"input {quoted(info.name)} takes {info.dtype}, got {x.dtype}")
        x = x.astype(info.dtype)
    if x.dtype.kind == "f" and not np.isfinite(x).all():
        raise ValueError(f"input {quoted(info.name)} has values that are not finite")
    if info.shape is None:
        return x[None]
    for stack in (x[None], x, x[:, None]) if x.ndim else (x[None],):
        if stack.ndim == len(info.shape) + 1 and all(
            wanted in (None, size) for wanted, size in zip(info.shape, stack.shape[1:], strict=True)
        ):
            return stack
    raise ValueError(f"input {quoted(info.name)} takes the shape {shape_text(info.shape)}, got {x.shape}")


def results(network: Any, sample: Tensors) -> list[Array]:
    found = network(*sample.values())
    return list(found) if isinstance(found, tuple) else [found]
