"""From a File to a Model, which holds only what the wanted outputs and the variables need."""

from collections.abc import Sequence

from .._checks.quiet import quiet
from .._model.model import Model, Node, TensorInfo, every_node, quoted
from .._model.operators import node_problems
from .._model.problems import Problems
from .constants import grid_of
from .flatbuffer import damaged
from .graph import OPSET, Builder, Graph, needed
from .schema import File, Signature, Subgraph, Tensor

_LONGEST_TEXT = 2**20  # of a value in the metadata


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
    updated = [builder.new_name() for _ in builder.variables]
    ends = dict(
        zip(names + updated, results + [builder.latest[key] for key in builder.variables], strict=True)
    )
    copies = [Node(name, "Identity", (x,), (name,), {}) for name, x in ends.items() if name not in inputs]
    nodes, problems = needed(builder.nodes + copies, list(ends)), Problems()
    for node in every_node(nodes):
        problems.add_all(node_problems(node, OPSET), "node", node.name)
    problems.refuse()

    def info(name: str, is_input: bool = False) -> TensorInfo:
        tensor = source.tensors[taken[name]]
        shape = tuple([None if n < 0 else n for n in graph.shapes.get(taken[name], tensor.shape_signature)])
        if tensor.type == "complex64":
            raise ValueError(f"tensor {quoted(name)} is complex, which no input or output may be")
        is_known = shape or is_input or tensor.has_rank
        return TensorInfo(name, shape if is_known else None, tensor.dtype, _quantization(tensor))

    first = {name: builder.first_values[name] for name in builder.variables.values()}
    return Model(
        OPSET,
        (
            *(info(name, True) for name in inputs),
            *(TensorInfo(k, v.shape, v.dtype) for k, v in first.items()),
        ),
        (
            *map(info, names),
            *(TensorInfo(k, None, v.dtype) for k, v in zip(updated, first.values(), strict=True)),
        ),
        nodes,
        builder.constants,
        metadata=_texts(file),
        provenance={"description": file.description},
        variables=tuple(first.values()),
    )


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
