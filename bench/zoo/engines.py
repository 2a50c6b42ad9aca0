"""Each contestant's way to load a file, as its users would. Each imports its library when it is called."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.workloads.graphs import Array

Network = Callable[..., Sequence[Array]]  # inputs and outputs are in the file's order

OURS = "ak-load"


def engine_of(file: Path) -> str:
    return "xnnpack" if file.suffix == ".tflite" else "onnxruntime"


def session(file: Path, threads: int = 1) -> Any:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    return runtime.InferenceSession(file, options)


def interpreter(file: Path, threads: int = 1) -> Any:
    litert = import_module("ai_edge_litert.interpreter")
    try:
        loaded = litert.Interpreter(str(file), num_threads=threads)
        loaded.allocate_tensors()
    except RuntimeError:  # MediaPipe's own operators
        builtin = litert.OpResolverType.BUILTIN
        loaded = litert.Interpreter(str(file), num_threads=threads, experimental_op_resolver_type=builtin)
        loaded.allocate_tensors()
    return loaded


def load(who: str, file: Path, threads: int = 1, precision: str = "float32") -> Network:
    """The engines keep their defaults, whatever the precision."""
    if who == OURS:
        return _ours(file, threads, precision)
    return _xnnpack(file, threads) if who == "xnnpack" else _onnxruntime(file, threads)


def _ours(file: Path, threads: int, precision: str) -> Network:
    ak = import_module("armkernels")
    ak.set_num_threads(threads)
    network = ak.load(file, precision=precision)
    return lambda *inputs: y if isinstance(y := network(*inputs), tuple) else [y]


def _onnxruntime(file: Path, threads: int) -> Network:
    loaded = session(file, threads)
    names = [each.name for each in loaded.get_inputs()]
    return lambda *inputs: loaded.run(None, dict(zip(names, inputs, strict=True)))


def _xnnpack(file: Path, threads: int) -> Network:
    loaded = interpreter(file, threads)
    sources = [each["index"] for each in loaded.get_input_details()]
    results = [each["index"] for each in loaded.get_output_details()]

    def call(*inputs: Array) -> list[Array]:
        for index, x in zip(sources, inputs, strict=True):
            loaded.set_tensor(index, x)
        loaded.invoke()
        return [loaded.get_tensor(index) for index in results]

    return call
