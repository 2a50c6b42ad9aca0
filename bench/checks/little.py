"""Model four big cores with four little ones beside them, which must never be slower than the big alone."""

import argparse

from bench.armcost.boards import BOARDS, CORES, LITTLE
from bench.harness import table, target
from bench.harness.process import Failure
from bench.race.contestants import LOAD
from bench.race.rounds import Rules, race
from bench.workloads import cases
from bench.workloads.models import PRECISIONS

BIG_ALONE = "pi5-harsh"
REPEATS_TO = 0.01  # of a modelled time


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    target.add_options(parser, CORES)
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("cases", nargs="*", default=list(cases.HEADLINE))
    args = parser.parse_args(arguments)
    times = []
    for name in BIG_ALONE, *LITTLE:
        board = target.Target(name, BOARDS[name].cores, args.path)
        run = race(board, args.cases, Rules(args.precision, [LOAD], [], False, False))
        if run.failures:
            raise Failure("\n".join(run.failures.values()))
        times.append([case.figures[LOAD]["ms"] for case in run.cases])
    head = ["", "Big cores alone", *(board.title for board in LITTLE.values())]
    rows = list(zip(args.cases, *times, strict=True))
    table.show("Modelled ms", head, [[case, *map(table.number, row)] for case, *row in rows])
    if any(max(together) > alone * (1 + REPEATS_TO) for _, alone, *together in rows):
        raise Failure("the little cores slowed a network")
