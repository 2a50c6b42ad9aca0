"""A worker, `python -m bench.zoo.stream NAME FILE`: clocks calls that each have a new shape."""

import sys
import time
from pathlib import Path

from bench.meter import record
from bench.workloads.reference import check
from bench.zoo import engines, files


def main(name: str, file: Path) -> None:
    networks = {who: engines.load(who, file) for who in (engines.engine_of(file), engines.OURS)}
    first, *rest = files.STREAMS[name]
    seconds = dict.fromkeys(networks, 0.0)
    for shapes in first, *rest:
        inputs, results = files.draw(shapes), []
        for who, network in networks.items():  # in turn, so that a busy spell falls on both
            start = time.perf_counter()
            results.append(network(*inputs)[0])
            seconds[who] += (time.perf_counter() - start) * (shapes is not first)  # that one is start-up
        check(engines.OURS, name, results[1], results[0], "int8" if "int8" in name else "float32")
    for who, total in seconds.items():
        record(who, ms=total / len(rest) * 1e3)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
