"""Moves a constant. As a worker, `python -m ... CASE NAME*FACTOR...` measures a network with each moved."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from armkernels._planner import chains, this_machine, tuning
from armkernels._sizes import deriving
from bench.meter import measure
from bench.workloads import ours
from bench.workloads.models import Model
from bench.workloads.reference import check

UNMOVED = "UNEVEN*1"


@contextmanager
def moved(move: str) -> Iterator[None]:
    name, factor = move.split("*")
    old = getattr(tuning, name)
    new = round(old * float(factor)) if isinstance(old, int) else old * float(factor)
    for kept in (deriving._remembered, chains.plan_chain, this_machine):
        kept.cache_clear()
    with ExitStack() as stack:
        for module in [module for key, module in sys.modules.items() if key.startswith("armkernels.")]:
            if vars(module).get(name) is old:
                stack.enter_context(mock.patch.object(module, name, new))
        yield


def main(case: str, moves: list[str]) -> None:
    model = Model(case)
    (x,), (answer,) = model.inputs.values(), model.answers.values()
    ours.loaded(model.path("onnx")).plan(x)  # so that no module is first imported with a moved constant
    for move in moves:
        with moved(move):
            network = ours.loaded(model.path("onnx"))
            check(move, case, measure(move, lambda: network(x)), answer, model.precision)  # noqa: B023


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
