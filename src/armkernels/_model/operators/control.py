"""Control flow"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..model import DTYPES, FLOAT, MAX_ELEMENTS, Array, ModelNode, check_size, working_dtype
from .common import axis_of, one_int
from .table import ANY_NUMBER, Body, Ints, Known, Tensor, operator

# `input_types` and `output_types` come from the reader. For a body's inputs and outputs they hold the
# element type and then the sizes, with 0 for whatever the file leaves open.


def is_true(condition: Array) -> bool:
    if condition.size != 1 or condition.dtype != np.bool_:
        raise ValueError(f"a condition must be one boolean, got {condition.dtype} {condition.shape}")
    return bool(condition.item())


def misfits(node: ModelNode, name: str, inputs: int, outputs: int) -> Iterator[str]:
    graph = node.attributes[name]
    if (len(graph.inputs), len(graph.outputs)) != (inputs, outputs):
        got = f"{len(graph.inputs)} and {len(graph.outputs)}"
        yield f"needs {inputs} input(s) and {outputs} output(s) in its {name}, got {got}"


def _check_if(node: ModelNode) -> Iterator[str]:
    for name in "then_branch", "else_branch":
        yield from misfits(node, name, 0, len(node.outputs))


@operator("If", results=ANY_NUMBER, folds=False, check=_check_if)
def branch(cond: Known, *, then_branch: Body, else_branch: Body) -> Tensor:
    return then_branch() if is_true(cond) else else_branch()


class _ScanOutput:
    """Gathers one value from each trip."""

    def __init__(self, declared: Ints) -> None:
        self._declared = declared
        self._values: list[Array] = []

    def add(self, value: Array) -> None:
        first = self._values[0] if self._values else value
        if (value.dtype, value.shape) != (first.dtype, first.shape):
            raise ValueError(
                f"a scan output changes from {first.dtype} {first.shape} to {value.dtype} {value.shape}"
            )
        if (len(self._values) + 1) * max(value.size, 1) > MAX_ELEMENTS:
            check_size((len(self._values) + 1, *value.shape))
        self._values.append(value)

    def stacked(self, axis: int = 0, backwards: int = 0) -> Array:
        if self._values:
            return np.stack(self._values[:: -1 if backwards else 1], axis_of(axis, self._values[0].ndim + 1))
        element_type, *shape = self._declared
        shape.insert(axis_of(axis, len(shape) + 1), 0)
        return np.empty(check_size(shape), working_dtype(DTYPES.get(element_type, DTYPES[FLOAT])))


def _trip(results: Sequence[Tensor], outputs: list[_ScanOutput]) -> tuple[Tensor, ...]:
    """Gathers the scan outputs, which come last, and returns the rest."""
    carried = len(results) - len(outputs)
    for output, value in zip(outputs, results[carried:], strict=True):
        output.add(value)
    return tuple(results[:carried])


def _check_loop(node: ModelNode) -> Iterator[str]:
    inputs = max(len(node.inputs), 2)
    yield from misfits(node, "body", inputs, 1 + max(len(node.outputs), inputs - 2))


@operator("Loop", results=ANY_NUMBER, folds=False, eager=True, check=_check_loop)
def loop(
    trip_count: Tensor = None,
    cond: Tensor = None,
    *carried: Tensor,
    body: Body,
    input_types: tuple[Ints, ...],
    output_types: tuple[Ints, ...],
) -> Tensor:
    """The body's condition ends it even if the node is given none, as in ONNX Runtime."""
    outputs = [_ScanOutput(declared) for declared in output_types[1 + len(carried) :]]
    trip_shape, cond_shape = ((1,) if declared[1:] else () for declared in input_types)
    cond = np.full(cond_shape, cond is None or is_true(cond))
    most = None if trip_count is None else one_int(trip_count)
    for trip in itertools.count():
        if (most is not None and trip >= most) or not is_true(cond):
            break
        results = _trip(body(np.full(trip_shape, trip, np.int64), cond, *carried), outputs)
        cond, carried = results[0], results[1:]
    return *carried, *(output.stacked() for output in outputs)


def _check_scan(node: ModelNode) -> Iterator[str]:
    scanned = node.attributes["num_scan_inputs"]
    states = len(node.inputs) - scanned
    if scanned < 1 or states < 0:
        yield f"can't scan {scanned} of {len(node.inputs)} input(s)"
        return
    yield from misfits(node, "body", len(node.inputs), max(len(node.outputs), states))
    for side, count in ("input", scanned), ("output", len(node.outputs) - states):
        for name in f"scan_{side}_axes", f"scan_{side}_directions":
            if name in node.attributes and len(node.attributes[name]) != count:
                yield f"needs {count} value(s) in {name}"
        if not set(node.attributes.get(f"scan_{side}_directions", ())) <= {0, 1}:
            yield f"needs 0 or 1 in scan_{side}_directions"


@operator("Scan", since=9, results=ANY_NUMBER, folds=False, eager=True, check=_check_scan)
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
    output_types: tuple[Ints, ...],
) -> Tensor:
    """From opset 9."""
    states, zeros = inputs[:-num_scan_inputs], (0,) * num_scan_inputs
    scanned = [
        np.moveaxis(x, axis_of(axis, x.ndim), 0)[:: -1 if backwards else 1]
        for x, axis, backwards in zip(
            inputs[-num_scan_inputs:], scan_input_axes or zeros, scan_input_directions or zeros, strict=True
        )
    ]
    if len(lengths := {len(x) for x in scanned}) > 1:
        raise ValueError(f"its scan inputs must have one length, got {sorted(lengths)}")
    outputs = [_ScanOutput(declared) for declared in output_types[len(states) :]]
    for trip in range(len(scanned[0])):
        states = _trip(body(*states, *(x[trip, ...] for x in scanned)), outputs)
    zeros = (0,) * len(outputs)
    return *states, *map(
        _ScanOutput.stacked, outputs, scan_output_axes or zeros, scan_output_directions or zeros
    )
