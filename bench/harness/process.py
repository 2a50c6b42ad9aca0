"""Runs tools and workers, shows their progress, and gathers what a worker's meter reports."""

import json
import subprocess
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bench.meter import TAG

DOT_SECONDS = 0.5

Figures = dict[str, float]  # "ms" always; on a modelled board, the others of armcost/model.py too


class Failure(SystemExit):
    """Ends the command with a message and no traceback, unless it is caught."""


@dataclass
class Report:
    measured: list[tuple[str, Figures]] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)

    def fastest(self) -> dict[str, Figures]:
        """Each name's best measurement: other work on the machine can only add time."""
        best: dict[str, Figures] = {}
        for name, figures in self.measured:
            best[name] = min(best.get(name, figures), figures, key=lambda figures: figures["ms"])
        return best


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def output_of(*command: object, stdin: str = "") -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{words[0]} ended with status {done.returncode}:\n{done.stderr[-2000:].strip()}")
    return done.stdout


def watch(
    command: Sequence[str], env: Mapping[str, str], *, echo: bool = False, pipes: Sequence[int] = ()
) -> Report:
    """Runs a worker, with dots as measurements come. Its other output shows on failure, or with `echo`."""
    report, tail, next_dot = Report(), deque[str](maxlen=20), 0.0
    with subprocess.Popen(
        command,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        pass_fds=pipes,
    ) as worker:
        for line in worker.stdout or ():
            chatter, tagged, text = line.partition(TAG)
            if echo:
                sys.stderr.write(chatter)
            elif chatter:
                tail.append(chatter)
            if not tagged:
                continue
            record = json.loads(text)
            name = record.pop("name")
            if "fact" in record:
                report.facts[name] = record["fact"]
                continue
            report.measured.append((name, record))
            if not echo and time.monotonic() > next_dot:
                print(".", end="", file=sys.stderr, flush=True)
                next_dot = time.monotonic() + DOT_SECONDS
    if not echo:
        say("")
    if worker.returncode:
        raise Failure(f"the worker ended with status {worker.returncode}\n{''.join(tail)}".strip())
    return report
