"""Benchmarks of armkernels: by the clock on this machine, or modelled on an ARM board."""

import argparse
import sys
from importlib import import_module

# Each command's module has a `main(parser, arguments)`. They are imported late: only some need armkernels.
CHECKS = {
    "accuracy": "checks.accuracy",
    "cliffs": "checks.cliffs",
    "constants": "checks.constants.command",
    "contention": "checks.contention",
    "frames": "checks.frames",
    "little": "checks.little",
    "model": "checks.model",
    "overheads": "checks.overheads.command",
    "sweep": "checks.sweep.command",
}
COMMANDS: dict[str, str | dict[str, str]] = {
    "race": "race.command",
    "zoo": "zoo.command",
    "armcost": "armcost.command",
    "check": CHECKS,
    "publish": "publish",
}


def main() -> None:
    prog, arguments = "python -m bench", sys.argv[1:]
    chosen: str | dict[str, str] | dict[str, str | dict[str, str]] = COMMANDS
    while not isinstance(chosen, str):
        parser = argparse.ArgumentParser(prog, description=__doc__, epilog="bench/README.md describes each.")
        parser.add_argument("command", choices=list(chosen))
        name = parser.parse_args(arguments[:1]).command
        prog, arguments, chosen = f"{prog} {name}", arguments[1:], chosen[name]
    module = import_module(f"bench.{chosen}")
    module.main(argparse.ArgumentParser(prog, description=module.__doc__), arguments)


if __name__ == "__main__":
    main()
