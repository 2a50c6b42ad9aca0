"""A worker, `python -m bench.heat CONTESTANT THREADS CASE...`: measures and checks one contestant."""

import sys
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench import cases
from bench.contestants import COPY, OURS, OURS_ON_MOVES, PEERS
from bench.engines import Call
from bench.folders import MODELS
from bench.graphs import Array, from_nchw
from bench.meter import measure
from bench.moves import MOVES, Move
from bench.reference import check


def main(who: str, threads: int, names: list[str]) -> None:
    library = _library(who, threads)
    for case in names:
        call, want = (
            _move(who, library, MOVES[case]) if case in MOVES else _graph(who, library, case, threads)
        )
        check(who, case, measure(case, call), want)


def _library(who: str, threads: int) -> Any:
    """Imports no library but the contestant's: a second one could bring its own OpenMP or its threads."""
    if who in OURS or who == OURS_ON_MOVES:
        from bench import ours

        ours.start(threads)
        return import_module("armkernels")
    library = import_module(PEERS[who].module) if who in PEERS else np
    if who == "opencv":
        library.setNumThreads(threads)
    return library


def _graph(who: str, library: Any, case: str, threads: int) -> tuple[Call, Array]:
    graph, want = cases.graph(case), np.load(MODELS / f"{case}.npy")
    if who in OURS:
        from bench import ours

        return ours.network(graph, OURS[who]), from_nchw(want, OURS[who])
    peer = PEERS[who]
    return peer.engine(library, graph, str(MODELS / case), threads), from_nchw(want, peer.layout)


def _move(who: str, library: Any, move: Move) -> tuple[Call, Array]:
    inputs = move.inputs()
    want = move.answer(*inputs)
    if who == COPY:
        return _copy((inputs[0].nbytes + want.nbytes) // 2)
    out = np.full(want.shape, np.nan, np.float32)  # so that a call which does nothing fails its check
    return partial(move.forms[who], library, out, *inputs), want


def _copy(n_bytes: int) -> tuple[Call, Array]:
    source, target = np.full(n_bytes, 1, np.uint8), np.full(n_bytes, 2, np.uint8)

    def call() -> Array:
        np.copyto(target, source)
        return target

    return call, source


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
