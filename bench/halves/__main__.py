"""Compare our float16 error with MNN's, on an emulated Pi 5. Each FILE.onnx has its input in FILE.npy."""

import argparse
from pathlib import Path

import numpy as np

from bench import export
from bench.armcost import downloads
from bench.harness import table, target
from bench.race.contestants import PEERS
from bench.workloads import onnx_files


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.halves", description=__doc__)
    target.add_options(parser)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.onnx")
    args = parser.parse_args()
    pi5 = target.Target("pi5", args.threads, args.path)
    assert pi5.board
    arch = pi5.board.arch
    wheels = [downloads.wheel(arch, "MNN", PEERS["mnn"].modelled[arch.machine]), *downloads.onnx(arch)]
    rows = []
    for path in args.files:
        sample = path.with_suffix(".npy").resolve()
        case = onnx_files.take_in(path, {"": np.load(sample).shape})
        export.update(["npz", "onnx", "mnn"], [case], "float16")
        facts = pi5.run(case, "-m", "bench.halves.heat", pi5.threads, case, sample, wheels=wheels).facts
        rows.append([path.name, facts["armkernels"], facts["mnn"]])
    caption = "Largest / root-mean-square difference from float32, over the largest output"
    table.show(caption, ["model", "armkernels", "MNN"], rows)


if __name__ == "__main__":
    main()
