"""Measure on this machine what a race leaves out: memory, planning, small calls, import and threads."""

import argparse

import armkernels as ak
from bench.checks.overheads import memory, threads, times
from bench.harness.goals import Row, judge
from bench.harness.process import say

SECTIONS = {"memory": memory.rows, "times": times.rows, "threads": threads.rows}


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--only", action="append", choices=SECTIONS, help="may repeat")
    rows: list[Row] = []
    for name in parser.parse_args(arguments).only or SECTIONS:
        say(f"measuring {name}")
        ak.set_num_threads(1)
        rows += SECTIONS[name]()
    judge("On one thread unless stated. Single layers have out=, and the worse of NHWC and NCHW counts", rows)
