"""A pytest plugin that keeps each small model which a test runs, with its inputs, for the fuzzers to mutate.

They go to ARMKERNELS_FUZZ_MODELS/FORMAT/, in a folder for each set of operators.
"""

import os
import pickle
import weakref
import zlib
from pathlib import Path

import numpy as np

FOLDER = os.environ.get("ARMKERNELS_FUZZ_MODELS")
MOST_BYTES = 50_000


def kept(suffix):
    """Return a list of paths for each set of operators. Each file holds a model's bytes and its inputs."""
    return [sorted(group.iterdir()) for group in sorted(Path(FOLDER, suffix).iterdir())] if FOLDER else []


def pytest_configure():
    import armkernels as ak
    from armkernels._model.network import _LoadedNetwork

    load, execute, sources = ak.load, _LoadedNetwork._execute, weakref.WeakKeyDictionary()

    def noting_load(model, **options):
        network = load(model, **options)
        data = model.SerializeToString() if hasattr(model, "graph") else model
        if isinstance(data, bytes) and len(data) < MOST_BYTES:
            sources[network] = data
        return network

    def keeping_execute(network, runner, arrays, named):
        results, data = execute(network, runner, arrays, named), sources.pop(network, None)
        if data and all(type(x) is np.ndarray and x.nbytes < MOST_BYTES for x in arrays):
            operators = " ".join(sorted({node.operator for node in network._model.nodes})).encode()
            group = Path(FOLDER, "tflite" if data[4:8] == b"TFL3" else "onnx", f"{zlib.crc32(operators):08x}")
            group.mkdir(parents=True, exist_ok=True)
            (group / f"{zlib.crc32(data):08x}").write_bytes(pickle.dumps((data, arrays)))
        return results

    ak.load, _LoadedNetwork._execute = noting_load, keeping_execute
