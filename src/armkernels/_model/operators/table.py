"""The table of operators. A function's signature is all that is said about what it supports.

- Positional parameters are the node's inputs. One annotated `Known` is needed by value, and is never
  a traced array: a node that is given a computed tensor there starts a new segment.
- Keyword-only parameters are its attributes, with ONNX's names and defaults. A node is refused at load
  if it has any other, or one that doesn't fit the annotation, which may be a `Literal`.
- Where an opset turned an attribute into an input, the positional parameter of that name takes either.
- A last parameter `result_count` is given the number of the node's outputs.
- A last parameter `state` is given an instance of its annotation, which is new at each `bind`.
- An attribute annotated `Body` is a subgraph. It arrives as a function from its inputs to its outputs.
"""

import functools
import importlib
import inspect
import reprlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from ..._checks.lazy import lazy
from ..._checks.records import Record
from ..model import OLDEST_OPSET, Array, ModelNode, Subgraph, printable

Tensor: TypeAlias = Any  # an array, or the tracer's stand-in for one; they share no base class
Known: TypeAlias = Annotated[Array, "needed by value"]
Body: TypeAlias = Callable[..., tuple[Tensor, ...]]
Ints: TypeAlias = tuple[int, ...]
Flag: TypeAlias = Literal[0, 1]

ANY_NUMBER = sys.maxsize

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Check: TypeAlias = Callable[[ModelNode], Iterator[str]]


class Operator(Record, eq=False):
    function: Callable[..., Any]
    since: int  # the first opset that it serves
    results: int  # the most outputs that a node may have
    reads_values: bool  # false if the shapes of its inputs decide its result
    folds: bool  # whether a node of constants is replaced by its result
    eager: bool  # whether it must be given real arrays, never traced ones
    draws: bool  # whether its result changes from call to call, and so is traced whatever its inputs are
    check: _Check | None  # finds the problems of a node that fits the signature

    @lazy
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @lazy
    def inputs(self) -> list[inspect.Parameter]:
        return [p for p in self._parameters if p.kind != p.KEYWORD_ONLY]

    @lazy
    def attributes(self) -> dict[str, inspect.Parameter]:
        keywords = (p for p in self._parameters if p.kind == p.KEYWORD_ONLY)
        return {p.name: p for p in keywords if p.name not in ("result_count", "state")}

    @lazy
    def known(self) -> list[int]:
        """The positions of the inputs that are needed by value."""
        return [i for i, p in enumerate(self.inputs) if p.annotation in (Known, Known | None)]

    @lazy
    def _float_defaults(self) -> dict[str, Any]:
        """ONNX's attributes are float32, which shows in a float64 model."""
        defaults = {name: p.default for name, p in self.attributes.items()}
        return {name: float(np.float32(value)) for name, value in defaults.items() if type(value) is float}

    def bind(self, node: ModelNode) -> Callable[..., Any]:
        """A function of the node's inputs. The node must be free of problems."""
        keywords = self._float_defaults | {
            name: value if name in self.attributes else np.asarray(value)
            for name, value in node.attributes.items()
        }
        if self._parameters[-1].name == "result_count":
            keywords["result_count"] = len(node.outputs)
        elif self._parameters[-1].name == "state":
            keywords["state"] = self._parameters[-1].annotation()
        return functools.partial(self.function, **keywords) if keywords else self.function

    @lazy
    def _is_variadic(self) -> bool:
        return any(p.kind == p.VAR_POSITIONAL for p in self.inputs)

    @lazy
    def _required(self) -> tuple[list[tuple[int, str]], list[str]]:
        """The inputs, with their positions, and the attributes."""
        inputs = [] if self._is_variadic else self.inputs
        return (
            [(i, p.name) for i, p in enumerate(inputs) if p.default is p.empty],
            [name for name, p in self.attributes.items() if p.default is p.empty],
        )

    def problems(self, node: ModelNode) -> Iterator[str]:
        given, (inputs, attributes) = len(node.inputs), self._required
        if given > len(self.inputs) and not self._is_variadic:
            yield f"takes {len(self.inputs)} inputs at most, got {given}"
        if any(node.outputs[self.results :]):
            yield f"is supported with {self.results} output(s), got {len(node.outputs)}"
        if self._is_variadic and not (node.inputs and all(node.inputs[len(self.inputs) - 1 :])):
            yield "lacks an input"
        for i, name in inputs:
            if not (node.inputs[i] if i < given else name in node.attributes):
                yield f"lacks its input {name}"
        for name in attributes:
            if name not in node.attributes:
                yield f"lacks its attribute {name}"
        for name, value in node.attributes.items():
            if name in self.attributes:
                supported = _fits(value, self.attributes[name].annotation)
            else:
                supported = isinstance(value, int | float | tuple) and any(
                    p.name == name and p.kind == p.POSITIONAL_OR_KEYWORD for p in self.inputs[max(given, 1) :]
                )
            if not supported:
                shown = f"={reprlib.repr(value)}" if isinstance(value, int | float | str | tuple) else ""
                yield f"does not support the attribute {printable(name)}{shown}"


def _fits(value: Any, annotation: Any) -> bool:
    if annotation is Ints:  # most attributes, so it is worth skipping the introspection
        return isinstance(value, tuple) and all([isinstance(item, int) for item in value])
    if annotation is int:
        return isinstance(value, int)
    if annotation is Body:
        return isinstance(value, Subgraph)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return isinstance(value, int | str) and value in arguments
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(item, arguments[0]) for item in value)
    if type(None) in arguments:  # None is only a default
        return _fits(value, arguments[0])
    if annotation == Array:
        return isinstance(value, np.ndarray)
    return isinstance(value, (int, float) if annotation is float else annotation)


# The modules that fill the table, in the documentation's order.
FAMILIES = (
    *("convolution", "matrices", "pooling", "resizing", "sampling", "normalisation", "activations"),
    *("arithmetic", "reductions", "shapes", "indexing", "detection", "recurrent", "signals", "attention"),
    *("transformers_microsoft", "control", "sequences", "random", "quantised", "quantised_microsoft"),
    *("detection_tflite", "images_microsoft"),
)
_MOST_USED = (
    *("shapes", "arithmetic", "activations", "convolution", "matrices", "pooling", "indexing", "reductions"),
    *("quantised", "resizing", "normalisation", "control"),
)
_entered: dict[str, list[Operator]] = {}


_import = functools.cache(importlib.import_module)


def _import_until(name: str | None) -> None:
    for family in *_MOST_USED, *FAMILIES:
        if name in _entered:
            break
        _import(f"{__package__}.{family}")


class _Table(Mapping[str, list[Operator]]):
    """Each name's versions, oldest first. Families are imported only until one has the name."""

    def __getitem__(self, name: str) -> list[Operator]:
        if name not in _entered:
            _import_until(name)
        _import(_entered[name][0].function.__module__)  # another thread may be halfway through it
        return _entered[name]

    def __iter__(self) -> Iterator[str]:
        _import_until(None)
        return iter(sorted(_entered))

    def __len__(self) -> int:
        return len([*iter(self)])


TABLE = _Table()


def operator(
    name: str,
    *,
    since: int = OLDEST_OPSET,
    results: int = 1,
    reads_values: bool = True,
    folds: bool = True,
    eager: bool = False,
    draws: bool = False,
    check: _Check | None = None,
) -> Callable[[_Function], _Function]:
    """Enter a function in the table. `since` is for a later version whose meaning differs."""

    def enter(function: _Function) -> _Function:
        entry = Operator(function, since, results, reads_values, folds, eager, draws, check)
        _entered.setdefault(name, []).append(entry)
        return function

    return enter


@functools.cache
def find(name: str, opset: int) -> Operator:
    return next(version for version in reversed(TABLE[name]) if version.since <= opset)


def node_problems(node: ModelNode, opset: int) -> list[str]:
    """Why the node can't run, whatever its inputs."""
    if not (versions := TABLE.get(node.operator)):
        return [f"the operator {printable(node.operator)} is not supported"]
    if opset < (since := versions[0].since):
        return [f"the operator {node.operator} is supported from opset {since}"]
    found = find(node.operator, opset)
    problems = list(found.problems(node)) or (found.check(node) if found.check else ())
    return [f"{node.operator} {problem}" for problem in problems]
