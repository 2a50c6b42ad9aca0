"""ONNX Runtime's Python interface for inference on a CPU, over `armkernels.load`."""

from .capi.onnxruntime_inference_collection import InferenceSession, IOBinding, OrtValue
from .capi.onnxruntime_pybind11_state import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)

__version__ = "1.32.0"  # of the interface that this follows, since applications compare it

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"armkernels, with the interface of ONNX Runtime {__version__}"


def _ignored(*arguments: object, **options: object) -> None:
    """There is no log, no telemetry and no library to load, and random operators always draw afresh."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = set_seed = _ignored
set_default_logger_severity = set_default_logger_verbosity = _ignored
