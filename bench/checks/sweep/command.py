"""On seeded unlisted shapes, find how often algorithm="auto" is within 10% of the best named algorithm."""

import argparse
from itertools import islice

from bench.checks.sweep.shapes import ALGORITHMS, shapes
from bench.harness import table, target
from bench.harness.process import Failure

MARGIN, SHARE, WORST = 1.1, 0.9, 10


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--board", choices=target.NAMES, default="host")
    target.add_options(parser)
    parser.add_argument("--count", type=target.positive, help="by default 300 shapes, or 20 on a board")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    where = target.Target(args.board, args.threads, args.path)
    count = args.count or (20 if where.board else 300)

    report = where.run(f"{count} shapes", "-m", "bench.checks.sweep.heat", args.threads, args.seed, count)
    ms = {name: figures["ms"] for name, figures in report.fastest().items()}
    misses = []
    for name, layer, _ in islice(shapes(args.seed), count):
        best_ms, best = min((ms[f"{name} {algorithm}"], algorithm) for algorithm in ALGORITHMS[layer.kernel])
        if (ratio := (auto_ms := ms[f"{name} auto"]) / best_ms) > MARGIN:
            row = [name, report.facts[name], f"{auto_ms:.3f}", best, f"{best_ms:.3f}", f"{ratio:.2f}"]
            misses.append((ratio, row))

    print(f"\n## {where.title}\n\narmkernels {report.facts['armkernels']}")
    worst = [row for _, row in sorted(misses, reverse=True)[:WORST]]
    table.show("The worst misses", ["C_K_H_W_kernel", "auto", "ms", "best", "ms", "ratio"], worst)
    hits = count - len(misses)
    print(f"\nauto is within {MARGIN - 1:.0%} of the best on {hits} of {count} shapes ({hits / count:.0%})")
    if hits / count < SHARE:
        raise Failure(f"the target is {SHARE:.0%}")
