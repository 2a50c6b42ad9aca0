"""From a TensorProto to an array, wherever it keeps its values."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from .._model.model import DTYPES, Array, check_size, frozen, quoted, working_dtype
from .protobuf import Message, text

_EXTERNAL = 1  # TensorProto.DataLocation
_SHARED_BLOB = r"blobs/([0-9a-f]{2})/\1[0-9a-f]{62}"  # from the root of Hugging Face's cache

_FROM_14 = """complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4
    float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2"""
_OTHER_TYPES = {0: "undefined", 8: "string", **dict(enumerate(_FROM_14.split(), 14))}

# Without raw_data, the values are in the field for their type. Every other type uses int32_data.
_FIELDS = {
    "float32": ("float_data", "f4"),
    "float64": ("double_data", "f8"),
    "int64": ("int64_data", "i8"),
    "uint32": ("uint64_data", "u8"),
    "uint64": ("uint64_data", "u8"),
}


def read_dtype(number: int) -> np.dtype[Any]:
    if number not in DTYPES:
        raise ValueError(f"its element type, {_OTHER_TYPES.get(number, number)}, is not supported")
    return DTYPES[number]


def is_sparse(tensor: Message) -> bool:
    return hasattr(tensor, "indices")


def element_type(tensor: Message) -> int:
    return int((tensor.values if is_sparse(tensor) else tensor).data_type)


def read_tensor(tensor: Message, model_path: Path | None) -> Array:
    if is_sparse(tensor):
        return _filled_in(tensor, model_path)
    dtype, shape = read_dtype(tensor.data_type), check_size(tensor.dims)
    count = math.prod(shape)
    if tensor.data_location == _EXTERNAL:
        values = _from_bytes(_external_bytes(tensor, count * dtype.itemsize, model_path), dtype)
    elif tensor.HasField("raw_data"):
        values = _from_bytes(tensor.raw_data, dtype)
    else:
        field, field_type = _FIELDS.get(dtype.name, ("int32_data", "i4"))
        values = np.array(getattr(tensor, field), field_type)
        # The field holds a float16's bits, not its value.
        values = values.astype(np.uint16).view(dtype) if dtype == np.float16 else values.astype(dtype)
    if values.size != count:
        raise ValueError(f"its shape {shape} needs {count} values, but it holds {values.size}")
    return frozen(values.astype(working_dtype(dtype), copy=False).reshape(shape))


def _filled_in(sparse: Message, model_path: Path | None) -> Array:
    shape, values = check_size(sparse.dims), read_tensor(sparse.values, model_path)
    dense = np.zeros(shape, values.dtype)
    if values.size:
        indices = read_tensor(sparse.indices, model_path)
        # Each value has one index into the flat tensor, or one for each axis.
        target = dense.reshape(-1) if indices.ndim == 1 else dense
        if (
            indices.dtype.kind != "i"
            or indices.shape not in (values.shape, (*values.shape, dense.ndim))
            or values.ndim != 1
        ):
            raise ValueError(
                f"its {indices.dtype} indices {indices.shape} don't fit its values {values.shape}"
            )
        indices = indices.reshape(values.size, -1)
        if (indices < 0).any() or (indices >= np.array(target.shape)).any():
            raise ValueError(f"its indices are outside its shape {shape}")
        target[tuple(indices.T)] = values
    return frozen(dense)


def _from_bytes(data: bytes, dtype: np.dtype[Any]) -> Array:
    if len(data) % dtype.itemsize:
        raise ValueError(f"its {len(data)} bytes are no whole number of {dtype} values")
    return np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)


def _external_bytes(tensor: Message, size: int, model_path: Path | None) -> bytes:
    entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    where = f"its external data, {quoted(location)},"
    if model_path is None:
        raise ValueError(f"{where} can be found only if the model is loaded by its path")

    # The model may itself be a link, with its data beside the target.
    folder = _resolved(model_path.parent)
    path = _resolved(folder / location)
    is_beside = path.is_relative_to(folder) or path.is_relative_to(_resolved(model_path).parent)
    if not is_beside and not _is_cached_with(folder, folder / location, path):
        raise ValueError(f"{where} is outside the model's folder")
    if not os.path.isfile(path):
        raise ValueError(f"{where} is missing: copy that file along with the model")

    offset, length = entries.get("offset", "0"), entries.get("length", "0")
    if not (offset.isdecimal() and length.isdecimal()):
        raise ValueError(f"{where} has offset {quoted(offset)} and length {quoted(length)}")
    if int(length) not in (0, size):  # 0 leaves it to the shape, as in ONNX Runtime
        raise ValueError(f"{where} has length {length}, but its shape needs {size} bytes")
    if int(offset) + size > path.stat().st_size:
        raise ValueError(f"{where} is truncated: it ends before byte {int(offset) + size}")
    with path.open("rb") as file:
        file.seek(int(offset))
        return file.read(size)


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` would raise on a loop of links


def _is_cached_with(folder: Path, link: Path, target: Path) -> bool:
    """Whether `link` is a file of the snapshot in Hugging Face's cache that `folder` is part of.

    Those are links from CACHE/REPOSITORY/snapshots/REVISION to REPOSITORY/blobs, and may lead on to the
    blobs that all repositories share.
    """
    for snapshot in folder, *folder.parents:
        if snapshot.parent.name == "snapshots" and _resolved(link.parent).is_relative_to(snapshot):
            repository = snapshot.parent.parent
            is_shared = re.fullmatch(_SHARED_BLOB, os.path.relpath(target, repository.parent))
            if is_shared or target.parent == repository / "blobs":
                return True
    return False
