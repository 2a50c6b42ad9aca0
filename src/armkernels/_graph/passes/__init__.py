"""Rewrites of a graph. Each keeps every output within the accuracy bounds, unless a value had overflowed."""

from collections.abc import Callable
from typing import NamedTuple

from ..._ops.moves import Concatenate
from ..._ops.products import Product
from ..graph import Graph
from .chaining import chain
from .fusion import fuse
from .spelling import recognise


class Settings(NamedTuple):
    precision: str
    threads: int


def _has_bytes(graph: Graph) -> bool:
    return any(node.dtype.char in "bB" for node in graph.uses)


def _recognise(graph: Graph, _: Settings) -> Graph:
    if _has_bytes(graph):
        from .dynamic import scale_sums

        graph = scale_sums(graph)
    return graph.rewritten(recognise)


def _attention(graph: Graph, _: Settings) -> Graph:
    if not graph.has(Product):
        return graph
    from .attention import join_attention

    return graph.rewritten(join_attention)


def _integers(graph: Graph, _: Settings) -> Graph:
    if not _has_bytes(graph):
        return graph
    from .dynamic import use_dynamic_integers
    from .integers import use_integers

    return use_dynamic_integers(use_integers(graph))


def _label(graph: Graph, _: Settings) -> Graph:
    if not _has_bytes(graph):
        return graph
    from .labelling import label

    return graph.rewritten(label)


def _upsampling(graph: Graph, _: Settings) -> Graph:
    if not graph.has(Concatenate) or _has_bytes(graph):
        return graph
    from .upsampling import mix_before_enlarging

    return graph.rewritten(mix_before_enlarging)


def _halves(graph: Graph, settings: Settings) -> Graph:
    if settings.precision != "float16":
        return graph
    from .halves import use_halves

    return use_halves(graph)


# In order. None is needed for a right answer, so the tests leave out each in turn.
# Those that most graphs have no use for are imported by the first graph that has.
PASSES: dict[str, Callable[[Graph, Settings], Graph]] = {
    "recognise": _recognise,
    "attention": _attention,
    "fuse": lambda graph, _: graph.rewritten(fuse),
    "integers": _integers,
    "label": _label,
    "upsampling": _upsampling,
    "halves": _halves,
    "chain": lambda graph, settings: chain(graph, settings.threads),
}
