"""Protobuf's wire format, read into objects that act as its own messages do. Field numbers are onnx.proto's.

Protobuf itself takes longer to import than most graphs take to read, and copies each weight twice more.
"""

import itertools
from array import array
from collections.abc import Iterator
from typing import Any, BinaryIO, ClassVar

import numpy as np

MOST_FIELDS = 2**23  # a packed list counts as one
_MOST_DEPTH = 100  # protobuf's own limit
_LARGE = 2**14  # bytes: a message of fewer is read from the file in one piece
_FEW = 64  # bytes of packed integers, which are not worth NumPy's calls
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5  # wire types
_NUMBERS = {"int": ("q", _VARINT), "float": ("f", _FIXED32), "double": ("d", _FIXED64)}  # `array`'s codes

# The fields that the reader uses, as number:name:type. A star marks a repeated one.
_SCHEMA = {
    "Model": """2:producer_name:text 4:domain:text 5:model_version:int 6:doc_string:text 7:graph:Graph
        8:opset_import:Opset* 14:metadata_props:Entry* 25:functions:Function*""",
    "Opset": "1:domain:text 2:version:int",
    "Entry": "1:key:text 2:value:text",
    "Function": """1:name:text 4:input:text* 5:output:text* 7:node:Node* 9:opset_import:Opset* 10:domain:text
        11:attribute_proto:Attribute* 13:overload:text""",
    "Graph": """1:node:Node* 2:name:text 5:initializer:Tensor* 10:doc_string:text 11:input:Value*
        12:output:Value* 13:value_info:Value* 15:sparse_initializer:SparseTensor*""",
    "Node": """1:input:text* 2:output:text* 3:name:text 4:op_type:text 5:attribute:Attribute* 7:domain:text
        8:overload:text""",
    "Attribute": """1:name:text 2:f:float 3:i:int 4:s:text 5:t:Tensor 6:g:Graph 7:floats:float* 8:ints:int*
        9:strings:text* 20:type:int 21:ref_attr_name:text 22:sparse_tensor:SparseTensor""",
    "Tensor": """1:dims:int* 2:data_type:int 4:float_data:float* 5:int32_data:int* 7:int64_data:int*
        8:name:text 9:raw_data:bytes 10:double_data:double* 11:uint64_data:int* 13:external_data:Entry*
        14:data_location:int""",
    "SparseTensor": "1:values:Tensor 2:indices:Tensor 3:dims:int*",
    "Value": "1:name:text 2:type:Type",
    "Type": """1:tensor_type:TensorType 4:sequence:bytes 5:map:bytes 7:opaque:bytes 8:sparse:bytes
        9:optional:bytes""",
    "TensorType": "1:elem_type:int 2:shape:Shape",
    "Shape": "1:dim:Dimension*",
    "Dimension": "1:dim_value:int 2:dim_param:text",
}
_DEFAULTS = {"text": "", "bytes": b"", "int": 0, "float": 0.0}


class DamagedError(ValueError):
    pass


class Decoded:
    """Its class holds the fields' defaults."""

    by_key: ClassVar[dict[int, tuple[str, Any, bool]]]  # each one's name, its type, and whether it repeats

    def HasField(self, name: str) -> bool:
        return name in vars(self)

    def WhichOneof(self, _: str) -> str | None:
        """Only for a type, whose fields are all alternatives."""
        return next(iter(vars(self)), None)


def _model_class() -> Any:
    classes: dict[str, Any] = {name: type(name, (Decoded,), {"by_key": {}}) for name in _SCHEMA}
    for owner, fields in zip(classes.values(), _SCHEMA.values(), strict=True):
        for number, name, spelling in (field.split(":") for field in fields.split()):
            kind, repeats = spelling.rstrip("*"), spelling.endswith("*")
            wire = _NUMBERS[kind][1] if kind in _NUMBERS else _DELIMITED
            for its_wire in (wire, _DELIMITED) if repeats else (wire,):  # a list of numbers may be packed
                owner.by_key[int(number) << 3 | its_wire] = name, classes.get(kind, kind), repeats
            setattr(owner, name, () if repeats else classes[kind]() if kind in classes else _DEFAULTS[kind])
    return classes["Model"]


_Model = _model_class()


class _FileBytes:
    """Is indexed and sliced as `bytes` is, so that a large weight is read straight into its own."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def __getitem__(self, index: int | slice) -> int | bytes:
        if isinstance(index, int):
            self._file.seek(index)
            return self._file.read(1)[0]
        self._file.seek(index.start)
        return self._file.read(index.stop - index.start)


def decode_model(file: BinaryIO, size: int) -> Decoded:
    try:
        return _filled(_Model(), _FileBytes(file), 0, size, itertools.repeat(None, MOST_FIELDS), 0)
    except IndexError:
        raise DamagedError from None


def _filled(message: Decoded, data: Any, at: int, end: int, budget: Iterator[None], depth: int) -> Decoded:
    """With the fields in `data[at:end]`. Each takes one turn of the budget."""
    if depth > _MOST_DEPTH:
        raise DamagedError
    if type(data) is not bytes and end - at < _LARGE:
        data, at, end = data[at:end], 0, end - at
    if at == end:
        return message
    values, by_key = vars(message), message.by_key
    value: Any
    for _ in budget:
        key, at = data[at], at + 1
        if key > 127:
            key, at = _varint(data, at - 1)
        if (wire := key & 7) == _DELIMITED or wire == _VARINT:
            value, at = data[at], at + 1
            if value > 127:
                value, at = _varint(data, at - 1)
            start, at = at, at + value if wire else at
        elif wire in (_FIXED32, _FIXED64):
            start, at = at, at + (4 if wire == _FIXED32 else 8)
        else:
            raise DamagedError
        if at > end:
            raise DamagedError
        if key in by_key:
            name, kind, repeats = by_key[key]
            if kind == "text":
                value = data[start:at].decode("utf-8", "surrogateescape")
            elif wire == _VARINT:
                value -= value >> 63 << 64  # two's complement
            elif type(kind) is type:  # a message that comes twice is merged
                inner = kind() if repeats or name not in values else values[name]
                value = _filled(inner, data, start, at, budget, depth + 1)
            elif kind == "bytes":
                value = data[start:at]
            else:
                value = _numbers(kind, data[start:at])
            if not repeats:
                values[name] = value[0] if kind == "float" else value
            elif kind not in _NUMBERS:
                values.setdefault(name, []).append(value)
            elif name not in values:
                values[name] = value if wire else array("q", (value,))
            else:
                (values[name].extend if wire else values[name].append)(value)
        elif key < 8:
            raise DamagedError
        if at == end:
            return message
    raise ValueError("the model is too large: it may have 2**23 fields, beside its packed numbers")


def _varint(data: Any, at: int) -> tuple[int, int]:
    """Its 64 bits, and where it ends."""
    value = 0
    for shift in 0, 7, 14, 21, 28, 35, 42, 49, 56, 63:
        byte, at = data[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value & (2**64 - 1), at
    raise DamagedError


def _numbers(kind: str, data: bytes) -> "array[Any]":
    numbers = array(_NUMBERS[kind][0])
    if kind != "int":
        if len(data) % numbers.itemsize:
            raise DamagedError
        numbers.frombytes(data)
    elif len(data) < _FEW:
        at = 0
        while at < len(data):
            value, at = _varint(data, at)
            numbers.append(value - (value >> 63 << 64))
    else:
        numbers.frombytes(_varints(np.frombuffer(data, np.uint8)).tobytes())
    return numbers


def _varints(data: Any) -> Any:
    """From each one's last byte, which is its highest, backwards. The very last stops the first."""
    if data[-1] > 127:
        raise DamagedError
    (at,) = (data < 128).nonzero()
    values, longer = data[at].astype(np.uint64), np.arange(len(at))
    for _ in range(10):
        goes_on = data[at - 1] > 127
        at, longer = at[goes_on] - 1, longer[goes_on]
        if not len(at):
            return values
        values[longer] = values[longer] << np.uint64(7) | data[at] & 127
    raise DamagedError
