"""Where the benchmarks keep things."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "build" / "bench"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "armkernels-bench"


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache's folder of this name. `fill` creates it, and an interrupted one leaves nothing behind."""
    folder, partial = CACHE / name, CACHE / f"{name}.{os.getpid()}.partial"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        try:
            fill(partial)
            if not folder.exists():  # another run may have finished first
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


@contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """Gives a scratch folder, whose files move to `folder` on success. So none is ever half written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield Path(scratch)
        for path in sorted(Path(scratch).iterdir()):
            path.replace(folder / path.name)


def is_stale(product: Path, *sources: Path) -> bool:
    return not product.exists() or any(product.stat().st_mtime < source.stat().st_mtime for source in sources)
