"""Run a script on an emulated ARM board, and model the time of each call it gives to bench.meter.measure."""

import argparse
import json

from bench.armcost import model
from bench.armcost.boards import BOARDS
from bench.harness import target
from bench.harness.process import Failure


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--board", choices=BOARDS, default="pi4")
    target.add_options(parser)
    parser.add_argument("--hot", type=int, default=0, metavar="N", help="list a call's N costliest blocks")
    parser.add_argument("--json", action="store_true", help="print one JSON object a call")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's")
    args = parser.parse_args(arguments)
    where, board = target.Target(args.board, args.threads, args.path), BOARDS[args.board]

    calls, _ = model.run(board, [args.script, *args.arguments], where.folders, args.threads, echo=True)
    if not calls:
        raise Failure(f"{args.script} never called bench.meter.measure(name, call)")
    if args.json:
        setting = {"board": args.board, "threads": args.threads, "modelled": True}
        for call in calls:
            print(json.dumps({**setting, "name": call.name, **call.figures}))
        return
    print(where.title)
    for call in calls:
        print(f"{call.name:<32}", "  ".join(f"{key} {value:.4g}" for key, value in call.figures.items()))
        for block in call.blocks[: args.hot]:
            share = block.runs * block.cycles / board.ghz / 1e6 / call.figures["core_ms"]
            print(f"  {share:.1%} of core time: {block.runs} runs of {block.cycles:.1f} cycles")
            print("".join(f"      {line}\n" for line in block.assembly))
