"""MNN, by its own converter. As a worker: `python -m bench.export.mnn FILE.onnx FILE.mnn`."""

import sys
from importlib import import_module
from pathlib import Path


def convert(source: Path, path: Path) -> None:
    options = ["-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(path)]
    # Giving up the input's format spares MNN two whole-tensor copies.
    import_module("_tools").mnnconvert(["", *options, "--keepInputFormat=0"])


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
