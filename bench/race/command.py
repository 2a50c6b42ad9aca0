"""Race armkernels against its peers: by the clock on this machine, or modelled on an ARM board."""

import argparse
import os
from collections.abc import Callable, Iterable

from bench.harness import target
from bench.harness.folders import OUTPUT
from bench.harness.process import Failure, say
from bench.race import chart, report
from bench.race.contestants import OURS, PEERS
from bench.race.install import install
from bench.race.results import Run
from bench.race.rounds import Rules, race
from bench.workloads import cases
from bench.workloads.models import PRECISIONS


def _parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    parser.add_argument("--board", action="append", choices=target.NAMES, help="may repeat; host by default")
    target.add_options(parser, threads=None)
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    ways = [who.removeprefix("ak-") for who in OURS]
    parser.add_argument(
        "--ours",
        type=_some_of(ways),
        metavar=",".join(ways),
        help="how to call armkernels; by default compile,load for networks, and nhwc,nchw for layers",
    )
    parser.add_argument("--peers", type=_some_of(PEERS), default=[*PEERS], metavar=",".join(PEERS))
    target.add_keeping(parser)
    parser.add_argument("--install", action="store_true", help="first install the peers, but for PyTorch")
    parser.add_argument(
        "cases",
        nargs="*",
        default=["networks"],
        help=f"{', '.join(cases.GROUPS)}, a case, or C_K_H_W_kernel[_stride[_groups]]",
    )
    return parser.parse_intermixed_args(arguments)


def _some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if text == "none" else text.split(",")
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"expected none, or some of {','.join(choices)}; got {text!r}")
        return names

    return parse


def _save(run: Run) -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    data, picture = (OUTPUT / f"{run.board}-{run.threads}t-{run.precision}.{end}" for end in ("json", "svg"))
    run.save(data)
    picture.unlink(missing_ok=True)
    if svg := chart.draw([run]):
        picture.write_text(svg)
    say(f"\nwrote {' and '.join(os.path.relpath(path) for path in (data, picture) if path.exists())}")


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    args = _parse(parser, arguments)
    try:
        names = cases.expand(args.cases)
    except ValueError as error:
        parser.error(str(error))
    ours = None if args.ours is None else [f"ak-{way}" for way in args.ours]
    rules = Rules(args.precision, ours, args.peers, args.fresh, args.keep)
    boards = args.board or ["host"]
    targets = [target.Target(name, args.threads or target.cores(name), args.path) for name in boards]

    if args.install:
        install(args.peers)
    failed = False
    for where in targets:
        run = race(where, names, rules)
        report.show_run(run)
        _save(run)
        failed |= run.ours_failed
    if failed:
        raise Failure("armkernels failed: see above")
