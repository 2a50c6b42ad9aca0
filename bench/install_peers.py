"""Install each peer that has a wheel for this machine, and name those that have none."""

import argparse
import sys

from bench.harness.process import Failure, output_of
from bench.race.contestants import PEERS, installed_version, missing_packages

PINS = {"torch": "torch==2.13.0"}  # the version that the tests compare with
USUAL = [who for who in PEERS if who != "torch"]  # PyPI's PyTorch brings gigabytes of CUDA libraries


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.install_peers", description=__doc__)
    parser.add_argument("peers", nargs="*", help=f"{', '.join(PEERS)}; by default all but torch")
    args = parser.parse_args()
    if unknown := [who for who in args.peers if who not in PEERS]:
        parser.error(f"unknown peer {unknown[0]!r}: expected one of {', '.join(PEERS)}")

    for who in args.peers or USUAL:
        print(f"{who}: ", end="", flush=True)
        try:
            if wanted := [PINS.get(package, package) for package in missing_packages(who)]:
                # Wheels only: building any of these on a board takes hours.
                output_of(sys.executable, "-m", "pip", "install", "--only-binary=:all:", *wanted)
        except Failure as failure:
            lines = str(failure).splitlines()
            print(f"skipped ({([line for line in lines if line.startswith('ERROR')] or lines)[-1]})")
        else:
            print(PEERS[who].package, installed_version(PEERS[who].package))


if __name__ == "__main__":
    main()
