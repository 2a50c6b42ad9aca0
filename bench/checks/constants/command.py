"""Move each of the planner's constants by 30% either way, and model the networks whose plans then change."""

import argparse
from collections.abc import Hashable
from unittest import mock

from armkernels._graph.passes import chaining
from armkernels._ops import filtering
from armkernels._planner import Machine, Problem, chains, machine, plan_convolution, tuning
from armkernels._system import Cache
from bench import export
from bench.armcost.boards import BOARDS, CORES
from bench.checks.constants.moving import UNMOVED, moved
from bench.harness import table, target
from bench.harness.process import Failure
from bench.workloads import cases, ours
from bench.workloads.models import Model

BOARD = "pi4-harsh"
MOVES = [f"{name}*{factor}" for name in vars(tuning) if name.isupper() for factor in (0.7, 1.3)]
MOST_CHANGE = 0.05

Plans = dict[Problem, Hashable]


def _questions(case: str) -> tuple[list[Problem], list[list[chains.Link]]]:
    """What the planner is asked: each convolution, and each run that might be chained."""
    with (
        mock.patch.object(filtering, "plan_convolution", wraps=plan_convolution) as layers,
        mock.patch.object(chaining, "split_into_chains", return_value=[]) as runs,
    ):
        ours.loaded(Model(case).path("onnx")).plan(*Model(case).inputs.values())
    return [call.args[0] for call in layers.mock_calls], [call.args[0] for call in runs.mock_calls]


def _plans(problems: list[Problem], runs: list[list[chains.Link]]) -> Plans:
    """The board's, worked out here, which is far quicker than under emulation."""
    caches = machine.cache_model([Cache(2, BOARDS[BOARD].l2_kib << 10, CORES)], CORES)
    neon = Machine("float32", 4, 4, 4, 16, 5, 1, 1, CORES, *caches)
    plans: Plans = {problem: plan_convolution(problem, "auto", neon)._replace(cost=0) for problem in problems}
    for run in runs:
        for start, end, plan in chains.split_into_chains(run, neon):
            blocking, blocks = chains.fit_chain(tuple(run[start:end]), plan, neon)
            for link, own in zip(run[start:end], blocks, strict=True):
                plans[link.problem] = blocking, own._replace(cost=0)
    return plans


def _products(p: Problem) -> int:
    return p.pixels * p.output.channels * p.input.channels // p.groups * p.y.kernel * p.x.kernel


def _distinct_moves(case: str) -> list[list[str]]:
    """Those that change the plans, grouped by their result. Those that touch the most products come first."""
    questions, groups, touched = _questions(case), dict[Hashable, list[str]](), dict[str, int]()
    with moved(UNMOVED):
        usual = _plans(*questions)
    for move in MOVES:
        with moved(move):
            plans = _plans(*questions)
        if changed := frozenset(plans.items() - usual.items()):
            groups.setdefault(changed, []).append(move)
            touched[move] = sum(_products(p) * max(1, questions[0].count(p)) for p, _ in changed)
    return sorted(groups.values(), key=lambda group: -touched[group[0]])


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    target.add_options(parser, CORES)
    parser.add_argument("--most", type=int, metavar="N", help="model only a network's N widest changes")
    parser.add_argument("cases", nargs="*", default=list(cases.HEADLINE))
    args = parser.parse_args(arguments)
    board, worst = target.Target(BOARD, CORES, args.path), 0.0
    export.update(["npz", "onnx"], args.cases, "float32")
    for case in args.cases:
        groups = _distinct_moves(case)
        chosen = {group[0]: group for group in groups[: args.most]}
        figures = board.run(case, "-m", "bench.checks.constants.moving", case, UNMOVED, *chosen).fastest()
        changes = {move: figures[move]["ms"] / figures[UNMOVED]["ms"] - 1 for move in chosen}
        worst = max([worst, *map(abs, changes.values())])
        table.show(
            f"{cases.TITLES[case]} on {board.title}: {sum(map(len, groups))} of {len(MOVES)} moves change its "
            f"plans, in {len(groups)} ways",
            ["Moves", "Time"],
            [[", ".join(chosen[move]), f"{change:+.1%}"] for move, change in changes.items()],
        )
    if worst > MOST_CHANGE:
        raise Failure(f"a move changed a time by {worst:.1%}")
