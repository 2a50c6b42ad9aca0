"""Installs the peers that have a wheel for this machine, and names those that have none."""

import sys
from collections.abc import Iterable

from bench.harness.process import Failure, output_of, say
from bench.race.contestants import missing_packages


def install(peers: Iterable[str]) -> None:
    for who in peers:
        if who != "torch" and (wanted := missing_packages(who)):  # PyTorch brings gigabytes of CUDA libraries
            say(f"installing {', '.join(wanted)}")
            try:
                # Wheels only: building any of these on a board takes hours.
                output_of(sys.executable, "-m", "pip", "install", "--only-binary=:all:", *wanted)
            except Failure as failure:
                lines = str(failure).splitlines()
                say(f"skipped {who} ({([line for line in lines if line.startswith('ERROR')] or lines)[-1]})")
