"""Who races, and what each needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

from bench.race import engines
from bench.workloads.cases import is_network
from bench.workloads.models import PRECISIONS, Model
from bench.workloads.moves import MOVES

COMPILE, LOAD = "ak-compile", "ak-load"
LAYER_BY_LAYER = {"ak-nhwc": "NHWC", "ak-nchw": "NCHW"}  # with their layouts
OURS = LAYER_BY_LAYER | {COMPILE: "compile", LOAD: "load"}  # on graphs, with their labels
OURS_ON_MOVES = "ak"
COPY = "copy"  # the limit of a move, and no rival
FASTEST = "fastest"  # a kept row that stands for all the peers, where only the best one's time is known


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    module: str
    engine: Callable[[Any, Model, int], engines.Call]
    layout: str
    models: tuple[str, ...]  # the suffixes of the files that it needs, in the order of their writing
    precisions: tuple[str, ...] = ("float32",)
    modelled: dict[str, str] = field(default_factory=dict)  # the version that each ARM machine runs


PEERS = {
    "ncnn": Peer(
        title="ncnn",
        package="ncnn",
        module="ncnn",
        engine=engines.ncnn,
        layout="NCHW",
        models=("param",),
        precisions=tuple(PRECISIONS),
        modelled={"aarch64": "1.0.20261020", "armv7l": "1.0.20261020"},
    ),
    "mnn": Peer(
        title="MNN",
        package="MNN",
        module="_mnncengine",
        engine=engines.mnn,
        layout="NCHW",
        models=("onnx", "mnn"),
        precisions=("float32", "float16"),  # its wheel's quantiser crashes, and it misreads others' int8
        modelled={"aarch64": "3.6.1"},
    ),
    "xnnpack": Peer(
        title="XNNPACK",
        package="ai-edge-litert",
        module="ai_edge_litert.interpreter",
        engine=engines.xnnpack,
        layout="NHWC",
        models=("tflite",),
        precisions=tuple(PRECISIONS),
        modelled={"aarch64": "2.4.1"},
    ),
    "onnxruntime": Peer(
        title="ONNX Runtime",
        package="onnxruntime",
        module="onnxruntime",
        engine=engines.onnxruntime,
        layout="NCHW",
        models=("onnx",),
        precisions=("float32", "int8"),  # it has no setting for float16
        modelled={"aarch64": "1.32.0"},
    ),
    "opencv": Peer(
        title="OpenCV",
        package="opencv-python-headless",
        module="cv2",
        engine=engines.opencv,
        layout="NCHW",
        models=("onnx",),
        modelled={"aarch64": "5.1.0.95"},
    ),
    "torch": Peer(
        title="PyTorch", package="torch", module="torch", engine=engines.torch, layout="NHWC", models=()
    ),
}
RIVALS = ["numpy", *PEERS, FASTEST]
EVERYONE = [COPY, *RIVALS, *OURS, OURS_ON_MOVES]


def runs(who: str, case: str, precision: str) -> bool:
    if case in MOVES:
        return precision == "float32" and (who == COPY or who in MOVES[case].forms)
    if who in PEERS:
        return precision in PEERS[who].precisions
    if precision == "int8":  # only a model file can be quantised
        return who == LOAD
    return who in (COMPILE, LOAD) or (who in LAYER_BY_LAYER and precision == "float32")


def usual_ours(case: str, precision: str) -> list[str]:
    return [COMPILE, LOAD] if is_network(case) or precision != "float32" else [*LAYER_BY_LAYER]


def model_files(who: str) -> tuple[str, ...]:
    if who in PEERS:
        return PEERS[who].models
    return ("onnx",) if who == LOAD else ()


def package_of(who: str) -> str:
    return PEERS[who].package if who in PEERS else "numpy"


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def missing_packages(who: str, precision: str = "float32", *, modelled: bool = False) -> list[str]:
    """Of the contestant's own, and those that write its files. A modelled board has its own wheel."""
    packages = [PEERS[who].package] if who in PEERS and (not modelled or "mnn" in model_files(who)) else []
    if "onnx" in model_files(who):
        packages += ["onnx", "onnxruntime"] if precision == "int8" else ["onnx"]
    return [package for package in dict.fromkeys(packages) if not installed_version(package)]
