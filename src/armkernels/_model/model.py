"""A model as plain Python values, and the limits that it keeps."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._checks.lazy import lazy
from .._checks.records import Record
from .._weights.frozen import frozen_bytes

Array: TypeAlias = NDArray[Any]

OLDEST_OPSET, NEWEST_OPSET = 7, 29
MAX_ELEMENTS = 2**30  # of one tensor: 4 GB of float32
MAX_RANK = 32  # NumPy 1's limit
MAX_NESTING = 30  # of subgraphs and functions together; protobuf parses little more
_LONGEST_NAME = 200  # in a message

# By the numbers of ONNX's TensorProto.DataType.
FLOAT, FLOAT16 = 1, 10
DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(code)
    for number, code in {
        **{1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8"},
        **{9: "?", 10: "f2", 11: "f8", 12: "u4", 13: "u8"},
    }.items()
}


class TensorInfo(Record):
    """An input or output. A free size is None, and so is a shape or dtype that the file leaves open."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: np.dtype[Any] | None
    quantization: ClassVar[tuple[float, int] | None] = None  # a field only where there is one


class QuantisedInfo(TensorInfo):
    quantization: tuple[float, int]  # type: ignore[misc]  # the scale and zero point


def tensor_info(
    name: str, shape: Any, dtype: Any, quantization: tuple[float, int] | None = None
) -> TensorInfo:
    return QuantisedInfo(name, shape, dtype, quantization) if quantization else TensorInfo(name, shape, dtype)


class ModelNode(NamedTuple):
    """One use of an operator. An optional input or output that is left out has the name ""."""

    name: str
    operator: str  # with its domain and a dot in front, unless that is ONNX's own
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]  # numbers, strings, tuples of those, arrays and subgraphs


class Subgraph(Record, eq=False):
    """A branch or a loop's body. Its outputs may also be its inputs, outer tensors or constants."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[ModelNode, ...]

    @lazy
    def captured(self) -> tuple[str, ...]:
        """The outer tensors and constants that it reads, at any depth."""
        own = {*self.inputs, *(name for node in self.nodes for name in node.outputs)}
        used = [*(name for node in self.nodes for name in reads(node)), *self.outputs]
        return tuple(name for name in dict.fromkeys(used) if name not in own)


class Model(NamedTuple):
    """Each node comes after those that make what it reads, and some output needs it.

    That holds in subgraphs too. No two tensors share a name, whichever graphs they are in.
    """

    opset: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    nodes: tuple[ModelNode, ...]
    constants: dict[str, Array]
    defaults: Mapping[str, TensorInfo] = MappingProxyType({})  # constants that a call may replace
    unfolded: tuple[ModelNode, ...] = ()  # `nodes` before defaults were folded into them, if any were
    metadata: Mapping[str, str] = MappingProxyType({})
    provenance: Mapping[str, str | int] = MappingProxyType({})  # by the names of ONNX Runtime's ModelMetadata
    size_names: Mapping[str, tuple[str | None, ...]] = MappingProxyType({})  # of inputs' and outputs' axes
    # First values of the last inputs. The last outputs are their values for the next call.
    variables: tuple[Array, ...] = ()


def subgraphs(node: ModelNode) -> list[Subgraph]:
    return [value for value in node.attributes.values() if isinstance(value, Subgraph)]


def reads(node: ModelNode) -> tuple[str, ...]:
    """The inputs that the node is given, and then what its subgraphs capture."""
    if Subgraph not in map(type, node.attributes.values()):
        return tuple(filter(None, node.inputs))
    return (*filter(None, node.inputs), *(name for graph in subgraphs(node) for name in graph.captured))


def every_node(nodes: Iterable[ModelNode]) -> Iterator[ModelNode]:
    """The nodes, each followed by those inside it."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from every_node(graph.nodes)


def with_subgraphs(node: ModelNode, change: Callable[[Subgraph], Subgraph]) -> ModelNode:
    changed = {name: change(value) for name, value in node.attributes.items() if isinstance(value, Subgraph)}
    return node._replace(attributes=node.attributes | changed) if changed else node


def passed_out(node: ModelNode, graph: Subgraph) -> Iterator[tuple[str, str]]:
    """Each output of a subgraph, with the output of its node that it becomes."""
    return zip(graph.outputs[1:] if node.operator == "Loop" else graph.outputs, node.outputs, strict=False)


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that stands for `dtype` inside a network, where `precision` decides what runs in halves."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def check_size(shape: Iterable[int]) -> tuple[int, ...]:
    """Refuse a shape before anything of its size is allocated."""
    shape = tuple(shape)
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor may have {MAX_RANK} axes at most, got {len(shape)}")
    if any([size < 0 for size in shape]):
        raise ValueError(f"the shape {shape} has a negative size")
    if math.prod([size or 1 for size in shape]) > MAX_ELEMENTS:
        raise ValueError(f"the shape {shape} is too large: a tensor may have 2**30 elements at most")
    return shape


def frozen(array: Array) -> Array:
    """The array as a view of `bytes`, which layers keep without making a copy."""
    if array.flags.c_contiguous and frozen_bytes(array) == array.nbytes > 0:
        return array
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def printable(name: str) -> str:
    """A name from a file, with nothing in it that a terminal would act on."""
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 2]}...{name[-_LONGEST_NAME // 2 :]}"
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def quoted(name: str) -> str:
    return f"'{printable(name)}'"


def shape_text(shape: tuple[int | None, ...] | None) -> str:
    if shape is None:
        return "(any shape)"
    return str(shape).replace("None", "?")
