"""Measure on this machine what a race leaves out: memory, planning, small calls, import and threads."""

import argparse

import armkernels as ak
from bench.harness.goals import Row, judge
from bench.harness.process import say
from bench.overheads import memory, threads, times

SECTIONS = {"memory": memory.rows, "times": times.rows, "threads": threads.rows}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.overheads", description=__doc__)
    parser.add_argument("--only", action="append", choices=SECTIONS, help="may repeat")
    rows: list[Row] = []
    for name in parser.parse_args().only or SECTIONS:
        say(f"measuring {name}")
        ak.set_num_threads(1)
        rows += SECTIONS[name]()
    judge("On one thread unless stated. Single layers have out=, and the worse of NHWC and NCHW counts", rows)


if __name__ == "__main__":
    main()
