"""From a File to a Model, which holds only what the wanted outputs and the variables need."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks.quiet import quiet
from .._model.model import Array, Model, ModelNode, TensorInfo, every_node, frozen, quoted, tensor_info
from .._model.operators import node_problems
from .._model.problems import Problems
from .constants import grid_of
from .flatbuffer import damaged
from .graph import OPSET, Builder, Graph, Variable, needed
from .schema import File, Signature, Subgraph, Tensor

_LONGEST_TEXT = 2**20  # of a value in the metadata
_MOST_STATE = 2**28  # elements of one dtype in all the variables


@quiet
def read(file: File, signature: str | None = None, outputs: Sequence[str | int] | None = None) -> Model:
    """`outputs` are names, or indices of the subgraph's tensors. Raises ValueError if it can't run."""
    chosen = _signature(file, signature)
    source = file.subgraphs[chosen.subgraph]
    named_outputs = _named(source, source.outputs, chosen.outputs)
    if outputs is not None:
        known = {tensor.name: index for index, tensor in reversed(list(enumerate(source.tensors)))}
        known |= chosen.inputs | dict(named_outputs)
        for one in outputs:
            if one not in (known if isinstance(one, str) else range(len(source.tensors))):
                raise ValueError(f"the output {quoted(str(one))} is no tensor of the model")
        named_outputs = [
            (x, known[x]) if isinstance(x, str) else (source.tensors[x].name, x) for x in outputs
        ]
    if not named_outputs:
        raise ValueError("the model has no outputs")

    taken: dict[str, int] = {}
    inputs = [_unique(*pair, taken) for pair in _named(source, source.inputs, chosen.inputs)]
    builder = Builder(file)
    graph = Graph(builder, chosen.subgraph, inputs)
    results = graph.translate([index for _, index in named_outputs])
    names = [_unique(*pair, taken) for pair in named_outputs]
    ends = dict(zip(names, results, strict=True))
    builder.nodes += [ModelNode(k, "Identity", (x,), (k,), {}) for k, x in ends.items() if k not in inputs]
    states = _joined_variables(builder)
    nodes, problems = needed(builder.nodes, names + [after for _, after, _ in states]), Problems()
    for node in every_node(nodes):
        problems.add_all(node_problems(node, OPSET), "node", node.name)
    problems.refuse()

    def info(name: str, is_input: bool = False) -> TensorInfo:
        tensor = source.tensors[taken[name]]
        shape = tuple([None if n < 0 else n for n in graph.shapes.get(taken[name], tensor.shape_signature)])
        if tensor.type == "complex64":
            raise ValueError(f"tensor {quoted(name)} is complex, which no input or output may be")
        is_known = shape or is_input or tensor.has_rank
        return tensor_info(name, shape if is_known else None, tensor.dtype, _quantization(tensor))

    return Model(
        OPSET,
        (*(info(name, True) for name in inputs), *(TensorInfo(k, x.shape, x.dtype) for k, _, x in states)),
        (*map(info, names), *(TensorInfo(k, x.shape, x.dtype) for _, k, x in states)),
        nodes,
        builder.constants,
        metadata=_texts(file),
        provenance={"description": file.description},
        variables=tuple(first for _, _, first in states),
    )


def _joined_variables(builder: Builder) -> list[tuple[str, str, Array]]:
    """One vector for each dtype: its names before and after a call, and its first value.

    Each array of a call costs about as much time as a small streaming model's layer.
    """
    groups: dict[np.dtype[Any], list[Variable]] = {}
    for variable in builder.variables.values():
        groups.setdefault(variable.first.dtype, []).append(variable)
    body, builder.nodes, states = builder.nodes, [], []
    for group in groups.values():
        before, sizes = builder.new_name(), [variable.first.size for variable in group]
        if sum(sizes) > _MOST_STATE:
            raise ValueError(f"the model's variables are too large: they may have {_MOST_STATE} elements")
        parts, rows = builder.add("variables", "Split", [before, sizes], len(group)), []
        for part, (first, name, latest) in zip(parts, group, strict=True):
            shape, length, row = (
                builder.name_of(first.shape),
                builder.name_of([first.size]),
                builder.new_name(),
            )
            builder.nodes.append(ModelNode("variables", "Reshape", (part, shape), (name,), {"allowzero": 1}))
            body.append(ModelNode("variables", "Reshape", (latest, length), (row,), {"allowzero": 1}))
            rows.append(row)
        body.append(
            ModelNode("variables", "Concat", tuple(rows), (after := builder.new_name(),), {"axis": 0})
        )
        states.append((before, after, frozen(np.concatenate([variable.first.ravel() for variable in group]))))
    builder.nodes += body
    return states


def _signature(file: File, name: str | None) -> Signature:
    if name is None:
        return Signature(0, {}, {})
    if name not in file.signatures:
        names = ", ".join(map(quoted, file.signatures)) or "none"
        raise ValueError(f"the model has no signature {quoted(name)}; it has {names}")
    chosen = file.signatures[name]
    if not {*chosen.inputs.values()} <= {*file.subgraphs[chosen.subgraph].inputs}:
        raise damaged(f"signature {quoted(name)} has inputs that its subgraph lacks")
    return chosen


def _named(source: Subgraph, indices: Sequence[int], aliases: dict[str, int]) -> list[tuple[str, int]]:
    """In the subgraph's order. A signature may give one tensor several names."""
    names: dict[int, list[str]] = {}
    for name, index in aliases.items():
        names.setdefault(index, []).append(name)
    return [(names[i].pop(0) if names.get(i) else source.tensors[i].name, i) for i in indices]


def _unique(name: str, index: int, taken: dict[str, int]) -> str:
    """A file's names may be empty, or repeat."""
    while not name or taken.setdefault(name, index) != index:
        name += f"_{index}"
    return name


def _quantization(tensor: Tensor) -> tuple[float, int] | None:
    if not tensor.is_quantised or len(tensor.scales) > 1:
        return None
    scale, zero_point = grid_of(tensor)
    return scale.item(), zero_point.item()


def _texts(file: File) -> dict[str, str]:
    """Values are bytes, and many are flatbuffers."""
    texts, room = {}, 16 * _LONGEST_TEXT
    for name, data in file.metadata.items():
        if len(data) <= min(room, _LONGEST_TEXT):
            room -= len(data)
            text = str(data, errors="replace").rstrip("\0")
            if "\0" not in text and "\ufffd" not in text:
                texts[name] = text
    return texts
