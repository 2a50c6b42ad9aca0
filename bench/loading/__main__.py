"""Load .onnx files with armkernels and ONNX Runtime: the wait, the memory, and then the time of a frame."""

import argparse
from pathlib import Path

from bench import export
from bench.harness import table, target
from bench.harness.memory import STATUS
from bench.harness.process import Failure, Figures, say
from bench.workloads import onnx_files

ENGINES = ["armkernels", "onnxruntime"]
COLUMNS = {
    "import_ms": ("import, ms", ".0f"),
    "load_ms": ("load, ms", ".0f"),
    "first_ms": ("first frame, ms", ".1f"),
    "ms": ("steady, ms", ".2f"),
    "resident_mb": ("resident, MB", ".0f"),
    "peak_mb": ("peak, MB", ".0f"),
    "numpy_steps": ("NumPy steps", ".0%"),
    "numpy_time": ("their time", ".0%"),
}


def _measure(host: target.Target, path: Path, case: str, rounds: int) -> dict[str, Figures]:
    """Each engine's least of each figure. An engine that fails is left out."""
    runs: dict[str, list[Figures]] = {engine: [] for engine in ENGINES}
    for engine in ENGINES * rounds:
        try:
            if engine in runs:
                arguments = "-m", "bench.loading.heat", engine, host.threads, path, case
                runs[engine].append(host.run(f"{engine} on {path.name}", *arguments).fastest()[case])
        except Failure as failure:
            say(str(failure))
            del runs[engine]
    return {engine: {key: min(run[key] for run in some) for key in some[0]} for engine, some in runs.items()}


def _cells(figures: Figures) -> list[str]:
    return [format(figures[key], form) if key in figures else "" for key, (_, form) in COLUMNS.items()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.loading", description=__doc__)
    target.add_options(parser, threads=None)
    onnx_files.add_options(parser)
    parser.add_argument("--rounds", type=target.positive, default=3)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.onnx")
    args = parser.parse_intermixed_args()
    if not STATUS.exists():
        raise Failure(f"memory is read from {STATUS}, which only Linux has")
    host = target.Target("host", args.threads or target.cores("host"), args.path)
    cases = {path: onnx_files.take_in(path, dict(args.shape)) for path in args.files}
    export.update(["npz"], cases.values(), "float32")

    results = {path: _measure(host, path, case, args.rounds) for path, case in cases.items()}
    rows = [
        [cases[path], engine, *_cells(figures)]
        for path, engines in results.items()
        for engine, figures in engines.items()
    ]
    print(f"\n## {host.title}")
    head = ["model", "engine", *(title for title, _ in COLUMNS.values())]
    table.show("Each in a new process. Memory is what it adds to Python and NumPy", head, rows)
    if failed := [path.name for path, engines in results.items() if "armkernels" not in engines]:
        raise Failure(f"armkernels failed on {', '.join(failed)}: see above")


if __name__ == "__main__":
    main()
