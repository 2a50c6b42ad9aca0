"""Works out once, at load, what depends on weights alone."""

import zlib
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from .._checks.quiet import quiet
from .interpreter import Bound, run
from .model import Array, Model, ModelNode, Subgraph, every_node, frozen, reads, subgraphs, with_subgraphs

_SMALL = 2**16  # elements
_SMALL_DEFAULT = 2**12  # a default is kept beside what is made of it, and old files make every weight one


@quiet
def fold_constants(model: Model) -> Model:
    """Turn the results of such nodes into constants, and drop the constants that are then unused."""
    constants, outputs = dict(model.constants), {info.name for info in model.outputs}
    defaults = {name: constants.pop(name) for name in model.defaults if name in constants}
    nodes = _folded(model.nodes, constants, model.opset)
    if any(map(subgraphs, nodes)):
        nodes = _renamed(nodes, _duplicates(constants, outputs))
    constants |= defaults

    unfolded: tuple[ModelNode, ...] = ()
    if defaults:
        small = {name: value for name, value in constants.items() if value.size <= _SMALL_DEFAULT}
        count, further = len(small), _folded(nodes, small, model.opset)
        if len(small) > count:
            nodes, unfolded, constants = further, nodes, constants | small
    used = outputs.union(*map(reads, nodes + unfolded))
    constants = {name: value for name, value in constants.items() if name in used}
    return model._replace(nodes=nodes, unfolded=unfolded, constants=constants)


def with_inputs(model: Model, names: Sequence[str]) -> Model:
    """The model in which these of its defaults are further inputs, at the end."""
    nodes = model.unfolded or model.nodes
    computed = {*names, *(name for node in every_node(nodes) for name in node.outputs)}
    return fold_constants(
        model._replace(
            inputs=(*model.inputs, *(model.defaults[name] for name in names)),
            nodes=nodes,
            constants={name: value for name, value in model.constants.items() if name not in computed},
            defaults={name: info for name, info in model.defaults.items() if name not in computed},
        )
    )


def _folded(
    nodes: Iterable[ModelNode], constants: dict[str, Array], opset: int, may_not_run: bool = False
) -> tuple[ModelNode, ...]:
    """The nodes that are left. The results of the others are added to `constants`."""

    def folded_graph(graph: Subgraph) -> Subgraph:
        return Subgraph(graph.inputs, graph.outputs, _folded(graph.nodes, constants, opset, may_not_run=True))

    kept = []
    for node in nodes:
        try:
            results = _results(node, constants, opset)
        except ValueError:
            if not may_not_run:
                raise
            results = None  # an error only if its branch is taken
        if results is None:
            kept.append(with_subgraphs(node, folded_graph))
        else:
            constants.update(results)
    return tuple(kept)


def _results(node: ModelNode, constants: dict[str, Array], opset: int) -> dict[str, Array] | None:
    names = [name for name in node.inputs if name]
    if not (all(name in constants for name in names) and (bound := Bound.of(node, opset)).operator.folds):
        return None
    values = {name: constants[name] for name in names}
    # A few bytes of shape can stand for a huge tensor, which is better not stored.
    most = max(_SMALL, sum(value.size for value in values.values()))
    run([bound], values)
    results = {name: values[name] for name in node.outputs if name}
    if names and any(result.size > most for result in results.values()):
        return None
    if node.operator == "Transpose" and most > _SMALL:  # a view will do, and a tied embedding is held once
        return None
    return {name: frozen(result) for name, result in results.items()}


def _duplicates(constants: dict[str, Array], outputs: Container[str]) -> dict[str, str]:
    """For each constant that has the bytes of an earlier one, that one's name. Branches repeat weights."""
    firsts: dict[tuple[Any, ...], str] = {}
    duplicates = {}
    for name, value in constants.items():
        data = value.ravel().view(np.uint8)
        first = firsts.setdefault((value.dtype, value.shape, zlib.crc32(data.data)), name)
        if (
            first != name
            and name not in outputs
            and np.array_equal(data, constants[first].ravel().view(np.uint8))
        ):
            duplicates[name] = first
    return duplicates


def _renamed(nodes: Iterable[ModelNode], new_names: dict[str, str]) -> tuple[ModelNode, ...]:
    def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new_names.get(name, name) for name in names)

    def renamed_graph(graph: Subgraph) -> Subgraph:
        return Subgraph(graph.inputs, renamed(graph.outputs), _renamed(graph.nodes, new_names))

    return tuple(with_subgraphs(node._replace(inputs=renamed(node.inputs)), renamed_graph) for node in nodes)
