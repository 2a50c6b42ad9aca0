"""Writes each case's sample and model files into the cache."""

from collections.abc import Iterable

from bench.harness.folders import ROOT, is_stale
from bench.harness.target import Target
from bench.workloads.models import Model


def update(suffixes: Iterable[str], cases: Iterable[str], precision: str) -> None:
    """Writes the files that are missing or stale, in a worker: converters are noisy, and keep threads."""
    bench, names = ROOT / "bench", list(cases)
    sources = [
        bench / "workloads" / f"{module}.py" for module in ("cases", "graphs", "networks", "reference")
    ]
    sources += (bench / "export").glob("*.py")
    for suffix in suffixes:
        if stale := [name for name in names if is_stale(Model(name, precision).path(suffix), *sources)]:
            Target().run(f"writing .{suffix} files", "-m", "bench.export", precision, suffix, *stale)
