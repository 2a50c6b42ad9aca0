"""Answers imports of the engines. Child processes load this file alone, so it needs only Python itself."""

from __future__ import annotations  # a child may be an older Python

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_STAND_INS = {
    "onnxruntime": "onnxruntime",
    "onnxruntime.capi": "onnxruntime.capi",
    "onnxruntime.capi._pybind_state": "onnxruntime.capi.onnxruntime_pybind11_state",
    "onnxruntime.capi.onnxruntime_pybind11_state": "onnxruntime.capi.onnxruntime_pybind11_state",
    "onnxruntime.capi.onnxruntime_inference_collection": "onnxruntime.capi.onnxruntime_inference_collection",
    "ai_edge_litert.interpreter": "litert",
    "tflite_runtime.interpreter": "litert",
}
_PARENTS = "ai_edge_litert", "tflite_runtime"  # the real ones stay, where they are installed


class _Importer:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # A child in another environment, which has no armkernels, keeps its own engine.
        if (name not in _STAND_INS and name not in _PARENTS) or not importlib.util.find_spec("armkernels"):
            return None
        if name in _PARENTS:
            return PathFinder.find_spec(name) or ModuleSpec(name, None, is_package=True)
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """An import gives whatever is in `sys.modules` afterwards, so each class exists only once."""
        name = module.__name__
        sys.modules[name] = importlib.import_module(f"armkernels.compat.{_STAND_INS[name]}")


def install() -> None:
    """Make this process's later imports of ONNX Runtime and of LiteRT's interpreter give armkernels' own.

    Those are `onnxruntime`, `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`, whether or not
    they are installed. Raises `RuntimeError` if a real one is already imported.
    """
    for name in _STAND_INS:
        module = sys.modules.get(name)
        if module is not None and not module.__name__.startswith("armkernels."):
            raise RuntimeError(
                f"the real {name} is already imported; call install() before anything imports it"
            )
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer())
