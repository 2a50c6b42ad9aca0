"""Rewrites of a graph. Each keeps every output within the accuracy bounds, unless a value had overflowed."""

from collections.abc import Callable
from typing import NamedTuple

from ..graph import Graph
from .attention import join_attention
from .chaining import chain
from .dynamic import scale_sums, use_dynamic_integers
from .fusion import fuse
from .halves import use_halves
from .integers import use_integers
from .labelling import label
from .spelling import recognise


class Settings(NamedTuple):
    precision: str
    threads: int


# In order. None is needed for a right answer, so the tests leave out each in turn.
PASSES: dict[str, Callable[[Graph, Settings], Graph]] = {
    "recognise": lambda graph, _: scale_sums(graph).rewritten(recognise),
    "attention": lambda graph, _: graph.rewritten(join_attention),
    "fuse": lambda graph, _: graph.rewritten(fuse),
    "integers": lambda graph, _: use_dynamic_integers(use_integers(graph)),
    "label": lambda graph, _: graph.rewritten(label),
    "halves": lambda graph, settings: use_halves(graph) if settings.precision == "float16" else graph,
    "chain": lambda graph, settings: chain(graph, settings.threads),
}
