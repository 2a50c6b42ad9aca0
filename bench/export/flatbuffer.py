"""The tables of a LiteRT model, and their packing."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bench.workloads.graphs import Array


class Grid(NamedTuple):
    """The real numbers that integers stand for: `scales * (integer - zero)`, with scales along `axis`."""

    scales: Sequence[float]
    zero: int = 0
    axis: int = 0


class Flatbuffer:
    def __init__(self) -> None:
        self.schema = import_module("ai_edge_litert.schema_py_generated")
        self.buffers = [self._table("Buffer")]
        self.tensors: list[Any] = []
        self.grids: list[Grid | None] = []
        self.codes: list[Any] = []
        self.operators: list[Any] = []

    def tensor(self, shape: Sequence[int], grid: Grid | None = None, dtype: str = "", buffer: int = 0) -> int:
        index = len(self.tensors)
        kind = getattr(self.schema.TensorType, (dtype or ("int8" if grid else "float32")).upper())
        tensor = self._table("Tensor", shape=[*shape], type=kind, buffer=buffer, name=f"t{index}")
        if grid:
            tensor.quantization = self._table(
                "QuantizationParameters",
                scale=np.asarray(grid.scales, np.float32),
                zeroPoint=[grid.zero] * len(grid.scales),
                quantizedDimension=grid.axis,
            )
        self.tensors.append(tensor)
        self.grids.append(grid)
        return index

    def constant(self, data: Array, grid: Grid | None = None) -> int:
        return self.tensor(data.shape, grid, data.dtype.name, self._buffer(data.tobytes()))

    def integers(self, values: object) -> int:
        return self.constant(np.array(values, np.int32))

    def operator(self, op: str, inputs: Sequence[int], output: int, kind: str = "", **options: int) -> int:
        code = getattr(self.schema.BuiltinOperator, op)
        self.codes.append(self._table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        operator = self._table(
            "Operator", opcodeIndex=len(self.codes) - 1, inputs=[*inputs], outputs=[output]
        )
        if kind:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = self._table(f"{kind}Options", **options)
        self.operators.append(operator)
        return output

    def pack(self, source: int, result: int, metadata: dict[str, bytes]) -> bytes:
        notes = [self._table("Metadata", name=k, buffer=self._buffer(data)) for k, data in metadata.items()]
        body = self._table(
            "SubGraph", tensors=self.tensors, operators=self.operators, inputs=[source], outputs=[result]
        )
        model = self._table(
            "Model",
            version=3,
            operatorCodes=self.codes,
            subgraphs=[body],
            buffers=self.buffers,
            metadata=notes,
        )
        builder = import_module("flatbuffers").Builder(1024)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _buffer(self, data: bytes) -> int:
        self.buffers.append(self._table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.buffers) - 1

    def _table(self, kind: str, /, **fields: object) -> Any:
        table = getattr(self.schema, f"{kind}T")()
        vars(table).update(fields)
        return table
