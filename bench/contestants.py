"""Who races, and what each needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

from bench import engines
from bench.graphs import Graph
from bench.moves import MOVES

OURS = {"ak-nhwc": "NHWC", "ak-nchw": "NCHW"}  # on graphs, with their layouts
OURS_ON_MOVES = "ak"
COPY = "copy"  # the limit of a move, and no rival


@dataclass(frozen=True)
class Peer:
    package: str
    module: str
    engine: Callable[[Any, Graph, str, int], engines.Call]
    layout: str
    model: str | None  # the suffix of the file that it loads
    exporters: tuple[str, ...] = ()  # other packages, which write that file
    modelled: dict[str, str] = field(default_factory=dict)  # the version that each ARM machine runs

    @property
    def packages(self) -> tuple[str, ...]:
        return self.package, *self.exporters


PEERS = {
    "ncnn": Peer(
        package="ncnn",
        module="ncnn",
        engine=engines.ncnn,
        layout="NCHW",
        model="param",
        modelled={"aarch64": "1.0.20261020", "armv7l": "1.0.20261020"},
    ),
    "mnn": Peer(
        package="MNN",
        module="_mnncengine",
        engine=engines.mnn,
        layout="NCHW",
        model="mnn",
        exporters=("onnx",),
        modelled={"aarch64": "3.6.1"},
    ),
    "xnnpack": Peer(
        package="ai-edge-litert",
        module="ai_edge_litert.interpreter",
        engine=engines.xnnpack,
        layout="NHWC",
        model="tflite",
        modelled={"aarch64": "2.4.1"},
    ),
    "onnxruntime": Peer(
        package="onnxruntime",
        module="onnxruntime",
        engine=engines.onnxruntime,
        layout="NCHW",
        model="onnx",
        exporters=("onnx",),
        modelled={"aarch64": "1.32.0"},
    ),
    "opencv": Peer(
        package="opencv-python-headless",
        module="cv2",
        engine=engines.opencv,
        layout="NCHW",
        model="onnx",
        exporters=("onnx",),
        modelled={"aarch64": "5.1.0.95"},
    ),
    "torch": Peer(package="torch", module="torch", engine=engines.torch, layout="NHWC", model=None),
}
RIVALS = ["numpy", *PEERS]
EVERYONE = [COPY, *RIVALS, *OURS, OURS_ON_MOVES]


def runs(who: str, case: str) -> bool:
    if case in MOVES:
        return who == COPY or who in MOVES[case].forms
    return who in PEERS or who in OURS


def package_of(who: str) -> str:
    return PEERS[who].package if who in PEERS else "numpy"


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def missing_packages(who: str) -> list[str]:
    return (
        [package for package in PEERS[who].packages if not installed_version(package)] if who in PEERS else []
    )
