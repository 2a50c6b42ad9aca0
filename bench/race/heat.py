"""A worker, `python -m bench.race.heat CONTESTANT THREADS PRECISION CASE...`: measures and checks one."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from bench.meter import measure
from bench.race.contestants import COPY, LAYER_BY_LAYER, LOAD, OURS, OURS_ON_MOVES, PEERS
from bench.race.engines import Call
from bench.workloads import cases
from bench.workloads.graphs import Array, from_nchw
from bench.workloads.models import Model
from bench.workloads.moves import MOVES, Move
from bench.workloads.reference import check

Entry = tuple[Call, list[Array]]  # a call, and what it should return


def main(who: str, threads: int, precision: str, names: list[str]) -> None:
    library = _library(who, threads)
    for case in names:
        if case in MOVES:
            call, answers = _move(who, library, MOVES[case])
        elif who in OURS:
            call, answers = _ours(who, Model(case, precision))
        else:
            call, answers = _peer(who, library, Model(case, precision), threads)
        for got, want in zip(measure(case, call), answers, strict=True):
            check(who, case, got, want, precision)


def _library(who: str, threads: int) -> Any:
    """Imports no library but the contestant's: a second one could bring its own OpenMP or its threads."""
    if who in OURS or who == OURS_ON_MOVES:
        from bench.workloads import ours

        ours.start(threads)
        return import_module("armkernels")
    library = import_module(PEERS[who].module) if who in PEERS else np
    if who == "opencv":
        library.setNumThreads(threads)
    return library


def _ours(who: str, model: Model) -> Entry:
    from bench.workloads import ours

    layout = LAYER_BY_LAYER.get(who, "NCHW")
    network: ours.Function
    if who == LOAD:
        network = ours.loaded(model.path("onnx"), model.precision)
    elif who in LAYER_BY_LAYER:
        network = ours.layer_by_layer(cases.graph(model.case), layout)
    else:
        network = ours.compiled(cases.graph(model.case), model.precision)
    inputs = [np.asarray(from_nchw(x, layout), order="C") for x in model.inputs.values()]

    def call() -> tuple[Array, ...]:
        result = network(*inputs)
        return result if isinstance(result, tuple) else (result,)

    return call, [from_nchw(y, layout) for y in model.answers.values()]


def _peer(who: str, library: Any, model: Model, threads: int) -> Entry:
    peer = PEERS[who]
    return peer.engine(library, model, threads), [from_nchw(y, peer.layout) for y in model.answers.values()]


def _move(who: str, library: Any, move: Move) -> Entry:
    inputs = move.inputs()
    want = move.answer(*inputs)
    if who == COPY:
        return _copy((inputs[0].nbytes + want.nbytes) // 2)
    out = np.full(want.shape, np.nan, np.float32)  # so that a call which does nothing fails its check
    return lambda: [move.forms[who](library, out, *inputs)], [want]


def _copy(n_bytes: int) -> Entry:
    source, target = np.full(n_bytes, 1, np.uint8), np.full(n_bytes, 2, np.uint8)

    def call() -> list[Array]:
        np.copyto(target, source)
        return [target]

    return call, [source]


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4:])
