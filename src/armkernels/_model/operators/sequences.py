"""Sequences"""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from ..model import ModelNode, passed_out, printable, subgraphs
from ..problems import Problems
from .common import along, axis_of, ints, one_int, same_dtype
from .control import misfits
from .shapes import ElementType, concat, unsqueeze
from .table import ANY_NUMBER, Body, Flag, Known, Tensor, operator

Tensors: TypeAlias = list[Tensor]  # never changed in place

MAX_LENGTH = 2**16

_MAKERS = (
    "SequenceEmpty",
    "SequenceConstruct",
    "SequenceInsert",
    "SequenceErase",
    "SplitToSequence",
    "SequenceMap",
)
_READERS = (
    "SequenceAt",
    "SequenceInsert",
    "SequenceErase",
    "SequenceLength",
    "ConcatFromSequence",
    "SequenceMap",
)


def check_sequences(nodes: Iterable[ModelNode], outputs: Iterable[str], problems: Problems) -> None:
    """Note each sequence that stands where a tensor must, and the other way round."""
    sequences: set[str] = set()

    def note(node: ModelNode, problem: str) -> None:
        problems.add_all([f"{printable(node.operator)} {problem}"], "node", node.name)

    def places(names: Iterable[str]) -> list[int]:
        return [i for i, name in enumerate(names) if name in sequences]

    def follow(nodes: Iterable[ModelNode]) -> None:
        for node in nodes:
            if node.operator in _READERS and not places(node.inputs[:1]):
                note(node, "takes a sequence")
            if node.operator in _MAKERS or (node.operator == "Identity" and places(node.inputs)):
                sequences.update(filter(None, node.outputs))
            if places(_tensor_inputs(node)):
                note(node, "is given a sequence for a tensor")
            for graph in (graphs := subgraphs(node)):
                if node.operator == "Loop":
                    pairs = zip(graph.inputs, node.inputs, strict=False)
                    sequences.update(inner for inner, outer in pairs if outer in sequences)
                follow(graph.nodes)
                alike = {"If": graphs[0].outputs, "Loop": graph.inputs[1:]}.get(node.operator, ())
                if places(graph.outputs) != places(alike):
                    note(node, "has a subgraph that gives a sequence for a tensor, or the reverse")
                sequences.update(
                    outer for inner, outer in passed_out(node, graph) if outer and inner in sequences
                )

    follow(nodes)
    for name in sequences.intersection(outputs):
        problems.add_all(["it is not a tensor, and sequences must stay inside the model"], "output", name)


def _tensor_inputs(node: ModelNode) -> tuple[str, ...]:
    if node.operator in ("Identity", "SequenceMap"):
        return ()
    if node.operator == "Loop":
        return node.inputs[:2]
    return node.inputs[1:] if node.operator in _READERS else node.inputs


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise ValueError(f"a sequence may hold {MAX_LENGTH} tensors at most, got {length}")


def _index(position: Known, length: int, last: int) -> int:
    index = one_int(position)
    if not -length <= index <= last:
        raise ValueError(f"position {index} is outside a sequence of {length}")
    return index + length if index < 0 else index


@operator("SequenceEmpty", folds=False)
def sequence_empty(*, dtype: ElementType = 1) -> Tensors:
    return []


@operator("SequenceConstruct", folds=False)
def sequence_construct(*tensors: Tensor) -> Tensors:
    same_dtype(*tensors)
    return list(tensors)


@operator("SequenceAt", folds=False)
def sequence_at(sequence: Tensors, position: Known) -> Tensor:
    return sequence[_index(position, len(sequence), len(sequence) - 1)]


@operator("SequenceInsert", folds=False)
def sequence_insert(sequence: Tensors, tensor: Tensor, position: Known | None = None) -> Tensors:
    same_dtype(*sequence[:1], tensor)
    _check_length(len(sequence) + 1)
    index = len(sequence) if position is None else _index(position, len(sequence), len(sequence))
    return [*sequence[:index], tensor, *sequence[index:]]


@operator("SequenceErase", folds=False)
def sequence_erase(sequence: Tensors, position: Known | None = None) -> Tensors:
    index = _index(np.array(-1) if position is None else position, len(sequence), len(sequence) - 1)
    return sequence[:index] + sequence[index + 1 :]


@operator("SequenceLength", reads_values=False, folds=False)
def sequence_length(sequence: Tensors) -> Tensor:
    return np.array(len(sequence), np.int64)


@operator("SplitToSequence", folds=False)
def split_to_sequence(x: Tensor, split: Known | None = None, *, axis: int = 0, keepdims: Flag = 1) -> Tensors:
    axis = axis_of(axis, x.ndim)
    length = x.shape[axis]
    if split is None or split.ndim == 0:
        step = 1 if split is None else one_int(split)
        if step < 1:
            raise ValueError(f"its split must be positive, got {step}")
        _check_length(-(-length // step))
        if split is None and not keepdims:
            return [x[along(axis, index)] for index in range(length)]
        return [x[along(axis, slice(start, start + step))] for start in range(0, length, step)]
    _check_length(split.size)
    sizes = ints(split)
    if min(sizes, default=0) < 0 or sum(sizes) != length:
        raise ValueError(f"an axis of {length} can't be split into {sizes}")
    return [x[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@operator("ConcatFromSequence", folds=False)
def concat_from_sequence(sequence: Tensors, *, axis: int, new_axis: Flag = 0) -> Tensor:
    if not sequence:
        raise ValueError("its sequence is empty")
    return concat(*([unsqueeze(x, np.array([axis])) for x in sequence] if new_axis else sequence), axis=axis)


def _check_map(node: ModelNode) -> Iterator[str]:
    return misfits(node, "body", len(node.inputs), len(node.outputs))


@operator("SequenceMap", results=ANY_NUMBER, folds=False, eager=True, check=_check_map)
def sequence_map(*inputs: Tensor, body: Body, result_count: int) -> tuple[Tensors, ...]:
    length = len(inputs[0])
    if any(isinstance(x, list) and len(x) != length for x in inputs):
        raise ValueError("its sequences must have one length")
    rows = [body(*(x[index] if isinstance(x, list) else x for x in inputs)) for index in range(length)]
    return tuple([row[index] for row in rows] for index in range(result_count))
