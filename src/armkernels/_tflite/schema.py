"""What a TFLite file says, as records with the file's own indices. Field numbers are schema.fbs's."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._model.model import Array, check_size, quoted
from .builtin_names import BUILTIN_NAMES
from .flatbuffer import Flatbuffer, Table, damaged

T = TypeVar("T")

_VERSION = 3
_SCALE, _ZERO_POINT = np.dtype("<f4"), np.dtype("<i8")
_TYPES = (
    *("float32", "float16", "int32", "uint8", "int64", "string", "bool", "int16", "complex64", "int8"),
    *("float64", "complex128", "uint64", "resource", "variant", "uint32", "uint16", "int4", "bfloat16"),
)
_STORED_AS = {"int4": "int8", "bfloat16": "float32"}
_UNSUPPORTED = "string", "complex128", "resource", "variant"
_DTYPES = {name: np.dtype(_STORED_AS.get(name, name)) for name in _TYPES if name not in _UNSUPPORTED}


class Tensor(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]  # with a size of the converter's choice where it is free
    shape_signature: tuple[int, ...]  # with -1 there
    has_rank: bool  # old files spell an unknown shape as a scalar's
    scales: Array  # none, one, or one for each index of `axis`
    zero_points: Array
    axis: int
    has_other_quantization: bool
    is_variable: bool
    data: memoryview  # empty unless it is a constant
    sparsity: Table
    is_in_another_file: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type not in _DTYPES:
            raise ValueError(f"tensor {quoted(self.name)} has the type {self.type}, which is not supported")
        return _DTYPES[self.type]

    @property
    def is_quantised(self) -> bool:
        """Biases don't count: their scales follow from their layer's."""
        return self.type in ("int8", "uint8", "int16", "int4") and any(self.scales)


class Operator(NamedTuple):
    name: str  # a built-in one's is in capitals
    is_custom: bool
    inputs: tuple[int, ...]  # -1 for one that is left out
    outputs: tuple[int, ...]
    options: Table
    custom_options: memoryview


class Subgraph(NamedTuple):
    tensors: list[Tensor]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: list[Operator]


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class File(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: dict[str, Signature]
    metadata: dict[str, memoryview]
    description: str


def item(items: Sequence[T], index: int, kind: str) -> T:
    if not 0 <= index < len(items):
        raise damaged(f"it names {kind} {index}, but has {len(items)}")
    return items[index]


def parse(data: bytes) -> File:
    """Every index in the result is in range, but for those in operators' options."""
    model = Flatbuffer(data).root()
    if (version := model.scalar(0, "I")) != _VERSION:
        raise damaged(f"its schema has version {version}, not {_VERSION}")
    codes = [_code(table) for table in model.tables(1)]
    buffers = [_contents(table, 0, 1) for table in model.tables(4)] or [memoryview(b"")]
    subgraphs = [_subgraph(table, codes, buffers) for table in model.tables(2)]
    item(subgraphs, 0, "subgraph")
    return File(
        subgraphs,
        {table.text(2): _signature(table, subgraphs) for table in model.tables(7)},
        {table.text(0): item(buffers, table.scalar(1, "I"), "buffer") for table in model.tables(6)},
        model.text(3),
    )


def _code(table: Table) -> tuple[str, bool]:
    number = max(table.scalar(0, "b"), table.scalar(3, "i"))  # the first field was outgrown
    name = BUILTIN_NAMES.get(number, f"number {number}")
    return (table.text(1), True) if name == "CUSTOM" else (name, False)


def _contents(table: Table, inside: int, outside: int) -> memoryview:
    """Bytes are in a vector, or after the flatbuffer, where two fields give their offset and size."""
    offset = table.scalar(outside, "Q")
    return table.file.span(offset, table.scalar(outside + 1, "Q")) if offset > 1 else table.raw(inside)


def _subgraph(table: Table, codes: list[tuple[str, bool]], buffers: list[memoryview]) -> Subgraph:
    tensors = [_tensor(one, buffers) for one in table.tables(0)]

    def indices(owner: Table, field: int, lowest: int = 0) -> tuple[int, ...]:
        found = owner.numbers(field)
        for index in found:
            if not lowest <= index < len(tensors):
                item(tensors, index, "tensor")
        return found

    operators = [
        Operator(
            *item(codes, one.scalar(0, "I"), "operator code"),
            indices(one, 1, -1),
            indices(one, 2),
            one.table(4) or one.table(12),
            _contents(one, 5, 9),
        )
        for one in table.tables(3)
    ]
    return Subgraph(tensors, indices(table, 1), indices(table, 2), operators)


def _tensor(table: Table, buffers: list[memoryview]) -> Tensor:
    name, kind, shape, quantization = table.text(3), table.scalar(1, "B"), table.numbers(0), table.table(4)
    try:
        check_size([1 if size == -1 else size for size in shape])
    except ValueError as error:
        raise ValueError(f"tensor {quoted(name)}: {error}") from None
    signature = table.numbers(7)
    return Tensor(
        name,
        _TYPES[kind] if kind < len(_TYPES) else f"number {kind}",
        shape,
        signature if len(signature) == len(shape) else shape,
        bool(shape or table.scalar(8, "?")),
        np.frombuffer(quantization.raw(2, 4), _SCALE),
        np.frombuffer(quantization.raw(3, 8), _ZERO_POINT),
        quantization.scalar(6, "i"),
        bool(quantization.scalar(4, "B")),
        bool(table.scalar(5, "?")),
        item(buffers, table.scalar(2, "I"), "buffer"),
        table.table(6),
        bool(table.scalar(10, "I")),
    )


def _signature(table: Table, subgraphs: list[Subgraph]) -> Signature:
    number = table.scalar(4, "I")
    tensors = item(subgraphs, number, "subgraph").tensors
    inputs, outputs = ({one.text(0): one.scalar(1, "I") for one in table.tables(side)} for side in (0, 1))
    for index in *inputs.values(), *outputs.values():
        item(tensors, index, "tensor")
    return Signature(number, inputs, outputs)
