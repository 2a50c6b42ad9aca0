"""What a translation works with: a subgraph's tensors in the forms that nodes want, and one operator's call.

A tensor is *stored*, as the file has it, or *real*, which is dequantised. It also has an order of axes.
Convolutions give images in ONNX's order, and whatever can work in any order follows them. So transposes
appear only at the ends, where they are views, and never part a layer from what could join it.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._model.model import MAX_NESTING, Array, ModelNode, Subgraph, printable, quoted, reads, working_dtype
from .._model.problems import Problems
from . import schema
from .constants import grid_of, values_of
from .schema import File, Operator, Tensor

Order: TypeAlias = tuple[int, ...] | None  # the file's axes, as `transpose` takes them; None leaves them
Operand: TypeAlias = str | Array | np.generic | int | Sequence[int]  # a name, or a constant
Translation: TypeAlias = Callable[["Call"], None]
_Function = TypeVar("_Function", bound=Translation)

OPSET = 21
NCHW = 0, 3, 1, 2
TRANSLATIONS: dict[str, Translation] = {}
_MOST_STEPS = 200_000  # operators and nodes together; a subgraph counts at each use
_MOST_USES = 4096  # of subgraphs
_HAVE_EFFECTS = "ASSIGN_VARIABLE", "CALL_ONCE"
_CLAMPS = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}  # by ActivationFunctionType
_TANH = 4


def translates(*names: str) -> Callable[[_Function], _Function]:
    """Enter a function in the table. Its docstring is its note in the list of operators."""

    def enter(function: _Function) -> _Function:
        TRANSLATIONS.update(dict.fromkeys(names, function))
        return function

    return enter


class Variable(NamedTuple):
    first: Array
    name: str  # of its value when a call starts
    latest: str  # of its value after the nodes so far


class Builder:
    """The nodes, constants and variables of a model, from all its subgraphs."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.nodes: list[ModelNode] = []
        self.constants: dict[str, Array] = {}
        self.variables: dict[object, Variable] = {}  # by what the file knows each as
        self.depth = self.branches = 0  # of the subgraphs now open: all, and those that may not run once
        self.serials, self.uses = itertools.count(), itertools.count()

    def new_name(self) -> str:
        if (serial := next(self.serials)) > _MOST_STEPS:
            raise ValueError(f"the model is too large: it may translate to about {_MOST_STEPS // 2} nodes")
        return f"\ud802{serial}"  # no name in a file has this surrogate

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        is_typed = isinstance(operand, np.ndarray | np.generic)
        self.constants[name := self.new_name()] = np.asarray(operand, None if is_typed else np.int64)
        return name

    def add(
        self, label: str, operator: str, inputs: Sequence[Operand], count: int = 1, **attributes: Any
    ) -> tuple[str, ...]:
        outputs = tuple([self.new_name() for _ in range(count)])
        self.nodes.append(ModelNode(label, operator, tuple(map(self.name_of, inputs)), outputs, attributes))
        return outputs

    def subgraph(self, input_count: int, fill: Callable[..., Sequence[str]]) -> Subgraph:
        """Of the nodes that `fill` adds. It takes the inputs' names, and gives the outputs'."""
        outer, self.nodes = self.nodes, []
        self.branches += 1
        inputs = tuple([self.new_name() for _ in range(input_count)])
        outputs = tuple(fill(*inputs))
        self.branches -= 1
        inner, self.nodes = self.nodes, outer
        return Subgraph(inputs, outputs, needed(inner, outputs))

    def variable(self, key: object, tensor: Tensor) -> str:
        """Its present value. One that nothing has set starts as zeros of this tensor's kind."""
        if self.branches:
            raise ValueError("variables are not supported inside a branch or a loop")
        if key not in self.variables:
            zero = grid_of(tensor)[1] if tensor.is_quantised else 0
            self.declare(key, np.broadcast_to(np.asarray(zero, working_dtype(tensor.dtype)), tensor.shape))
        return self.variables[key].latest

    def declare(self, key: object, first_value: Array) -> None:
        self.variables[key] = Variable(first_value, name := self.new_name(), name)

    def assign(self, key: object, tensor: Tensor, name: str) -> None:
        self.variable(key, tensor)
        self.variables[key] = self.variables[key]._replace(latest=name)


def needed(nodes: Sequence[ModelNode], outputs: Sequence[str]) -> tuple[ModelNode, ...]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(reads(node))
            kept.append(node)
    return tuple(reversed(kept))


class _RefusalError(ValueError):
    """It already names its operator."""


class Graph:
    """One use of one of the file's subgraphs. Tensors go by their indices."""

    def __init__(self, builder: Builder, number: int, inputs: Sequence[str]) -> None:
        self.builder, self.source = builder, schema.item(builder.file.subgraphs, number, "subgraph")
        self.tensors = self.source.tensors
        self.handles: dict[int, object] = {}  # the variable that each resource tensor stands for
        self.makers: dict[int, Call] = {}  # of the tensors so far
        self.shapes: dict[int, tuple[int, ...]] = {}  # where the file doesn't give them
        self._copies: dict[int, tuple[int, bool]] = {}  # each one's constant, and whether it is dequantised
        self._written: dict[int, tuple[str, Order]] = {}
        self._forms: dict[tuple[int, Order, bool], str] = {}
        self._values: dict[int, Array] = {}
        self._grids: dict[int, tuple[str, ...]] = {}
        if len(inputs) != len(self.source.inputs):
            raise ValueError(f"subgraph {number} takes {len(self.source.inputs)} inputs, got {len(inputs)}")
        for index, name in zip(self.source.inputs, inputs, strict=True):
            self.write(index, name)

    def translate(self, outputs: Sequence[int] | None = None) -> list[str]:
        """Adds the nodes that these tensors and the variables need. Returns the tensors, as stored."""
        outputs = self.source.outputs if outputs is None else outputs
        if next(self.builder.uses) > _MOST_USES:
            raise ValueError(f"the model is too large: it may use subgraphs {_MOST_USES} times")
        self.builder.depth += 1
        if self.builder.depth > MAX_NESTING:
            raise ValueError(f"subgraphs call themselves, or are nested more than {MAX_NESTING} deep")
        calls, problems = self._needed_calls(outputs), Problems()
        for call in calls:
            problems.add_all(_unsupported(call.operator), "node", call.label)
        problems.refuse()
        for call in calls:
            with _naming(call):
                TRANSLATIONS[call.operator.name](call)
            self.makers |= dict.fromkeys(call.operator.outputs, call)
        self.builder.depth -= 1
        return [self.read(index) for index in outputs]

    def _needed_calls(self, outputs: Sequence[int]) -> list["Call"]:
        wanted, calls = set(outputs), []
        for operator in reversed(self.source.operators):
            self.builder.new_name()  # for its limit
            if operator.name in _HAVE_EFFECTS or not wanted.isdisjoint(operator.outputs):
                wanted.update(operator.inputs)
                calls.append(Call(self, operator))
        return calls[::-1]

    def order(self, index: int) -> Order:
        return self._written[index][1] if index in self._written else None

    def is_constant(self, index: int) -> bool:
        tensor = self.tensors[index]
        has_values = bool(tensor.data) or 0 in tensor.shape or bool(tensor.sparsity)
        return index in self._copies or (has_values and index not in self._written and not tensor.is_variable)

    def values(self, index: int) -> Array:
        index = self._copies[index][0] if index in self._copies else index
        if index not in self._values:
            self._values[index] = values_of(self.tensors[index])
        return self._values[index]

    def write(self, index: int, name: str, order: Order = None) -> None:
        if index in self._written or index in self._values:  # a constant that has been read counts
            raise ValueError(f"tensor {quoted(self.tensors[index].name)} is written twice")
        self._written[index] = name, order

    def copy(self, constant: int, index: int, is_real: bool) -> None:
        """Weights stay as they are stored until a layer asks for them."""
        source, was_real = self._copies.get(constant, (constant, False))
        self.write(index, "")
        self._copies[index] = source, is_real or was_real

    def read(self, index: int, order: Order = None, real: bool = False) -> str:
        if index in self._copies:
            source, is_real = self._copies[index]
            if source in self._copies:
                raise ValueError(f"tensor {quoted(self.tensors[index].name)} is on a cycle")
            return self.read(source, order, real or is_real)
        tensor = self.tensors[index]
        if tensor.has_other_quantization:
            raise ValueError(f"tensor {quoted(tensor.name)} is quantised by blocks, or in a custom way")
        key = index, order, real and tensor.is_quantised
        if key not in self._forms:
            self._forms[key] = (
                self.convert("DequantizeLinear", index, self.read(index, order), order)
                if key[2]
                else self._stored(index, order)
            )
        return self._forms[key]

    def _stored(self, index: int, order: Order) -> str:
        tensor = self.tensors[index]
        if self.is_constant(index):
            values = self.values(index)
            if order:  # fewer axes are broadcast
                values = values.reshape((1,) * (len(order) - values.ndim) + values.shape).transpose(order)
            return self.builder.name_of(values)
        if index in self._written:
            name, present = self._written[index]
        elif tensor.is_variable:
            name, present = self.builder.variable(id(tensor), tensor), None
        elif tensor.is_in_another_file:
            raise ValueError(f"tensor {quoted(tensor.name)} is in another file, which is not supported")
        else:
            raise ValueError(
                f"tensor {quoted(tensor.name)} is read before it is written: it is missing, or on a cycle"
            )
        if order == present:
            return name
        axes = tuple(range(len(order or present or ())))
        perm = tuple([(present or axes).index(axis) for axis in order or axes])
        return self.builder.add(tensor.name, "Transpose", [name], perm=perm)[0]

    def convert(self, operator: str, index: int, name: str, order: Order) -> str:
        """To or from this tensor's integers."""
        tensor, attributes = self.tensors[index], {}
        if index not in self._grids:
            self._grids[index] = tuple(map(self.builder.name_of, grid_of(tensor)))
        if len(tensor.scales) > 1:
            axis = tensor.axis
            attributes["axis"] = order.index(axis + len(order) - len(tensor.shape)) if order else axis
        return self.builder.add(tensor.name, operator, [name, *self._grids[index]], 1, **attributes)[0]


def _unsupported(operator: Operator) -> list[str]:
    if operator.name == "edgetpu-custom-op":
        return ["it is compiled for an Edge TPU; use its CPU twin, the file without _edgetpu in its name"]
    if operator.name in TRANSLATIONS and operator.is_custom != operator.name.isupper():
        return []
    return [f"the {'custom ' * operator.is_custom}operator {printable(operator.name)} is not supported"]


@contextlib.contextmanager
def _naming(call: "Call") -> Iterator[None]:
    try:
        yield
    except _RefusalError:
        raise
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        raise _RefusalError(f"node {quoted(call.label)} ({call.operator.name}) can't run: {error}") from error


class Call:
    """One use of an operator. Its inputs and outputs go by their positions."""

    def __init__(self, graph: Graph, operator: Operator) -> None:
        self.graph, self.operator, self.builder = graph, operator, graph.builder
        self.label = graph.tensors[operator.outputs[0]].name if operator.outputs else operator.name
        self.positions = range(len(operator.inputs))

    def options(self, codes: str, ones: Sequence[int] = ()) -> list[Any]:
        """The first fields of its options, by `struct`'s codes. They default to 0, or to 1 if in `ones`."""
        return [self.operator.options.scalar(i, code, int(i in ones)) for i, code in enumerate(codes)]

    def has(self, position: int) -> bool:
        return position in self.positions and self.operator.inputs[position] >= 0

    def index(self, position: int) -> int:
        if not self.has(position):
            raise ValueError(f"it lacks its input {position}")
        return self.operator.inputs[position]

    def tensor(self, position: int) -> Tensor:
        return self.graph.tensors[self.index(position)]

    def shape(self, position: int, rank: int) -> tuple[int, ...]:
        if len(shape := self.tensor(position).shape) != rank:
            raise ValueError(f"its input {position} must have {rank} axes, got shape {shape}")
        return shape

    def output(self, position: int = 0) -> int:
        if position >= len(self.operator.outputs):
            raise ValueError(f"it lacks its output {position}")
        return self.operator.outputs[position]

    @property
    def result(self) -> Tensor:
        return self.graph.tensors[self.output()]

    def stored(self, position: int, order: Order = None) -> str:
        if self.tensor(position).type == "complex64":
            raise ValueError("it is not supported on complex numbers")
        return self.graph.read(self.index(position), order)

    def real(self, position: int, order: Order = None) -> str:
        self.stored(position, order)
        return self.graph.read(self.index(position), order, True)

    def real_on_output_grid(self, order: Order) -> str:
        """The first input. LiteRT's pools, pads and resizes work on its integers, whatever its own grid."""
        x, y = self.tensor(0), self.result
        if x.is_quantised != y.is_quantised:
            raise ValueError("its input and output must both be quantised, or neither")
        if y.is_quantised and not all(map(np.array_equal, grid_of(x), grid_of(y))):
            return self.graph.convert("DequantizeLinear", self.output(), self.stored(0, order), order)
        return self.real(0, order)

    def is_constant(self, position: int) -> bool:
        return self.graph.is_constant(self.index(position))

    def ints(self, position: int) -> list[int]:
        if not self.is_constant(position) or self.tensor(position).dtype.kind != "i":
            raise ValueError(f"its input {position} must be constant integers")
        values: list[int] = self.graph.values(self.index(position)).ravel().tolist()
        return values

    def shared_order(self, positions: Sequence[int]) -> Order:
        """NCHW if one of these inputs is in that order already, and all can be."""
        ranks = [(len(self.tensor(i).shape), self.is_constant(i)) for i in positions]
        fit = all(rank == 4 or (rank < 4 and is_constant) for rank, is_constant in ranks)
        return NCHW if fit and any(self.graph.order(self.index(i)) for i in positions) else None

    def node(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        return self.builder.add(self.label, operator, inputs, 1, **attributes)[0]

    def nodes(self, count: int, operator: str, *inputs: Operand, **attributes: Any) -> tuple[str, ...]:
        return self.builder.add(self.label, operator, inputs, count, **attributes)

    def activated(self, x: str, activation: int) -> str:
        if activation in _CLAMPS:
            low, high = np.array(_CLAMPS[activation], np.float32)
            return self.node("Relu", x) if high == np.inf else self.node("Clip", x, low, high)
        if activation not in (0, _TANH):
            raise ValueError(f"its fused activation, number {activation}, is not supported")
        return self.node("Tanh", x) if activation else x

    def quantised(self, x: str, order: Order = None, position: int = 0) -> str:
        """Real values as an output stores them."""
        index = self.output(position)
        is_quantised = self.graph.tensors[index].is_quantised
        return self.graph.convert("QuantizeLinear", index, x, order) if is_quantised else x

    def give(self, x: str, order: Order = None, activation: int = 0) -> None:
        """The first output, from its real values."""
        if activation == _TANH:  # LiteRT ignores it, so the file has no one meaning
            raise ValueError("only a recurrent layer may have a fused tanh")
        self.graph.write(self.output(), self.quantised(self.activated(x, activation), order), order)

    def give_stored(self, *results: str, order: Order = None) -> None:
        if len(results) != len(self.operator.outputs):
            raise ValueError(f"it has {len(results)} output(s), got {len(self.operator.outputs)}")
        for index, name in zip(self.operator.outputs, results, strict=True):
            self.graph.write(index, name, order)
