"""A file's sample: its inputs, and the results that its engine gives for them on this machine."""

import hashlib
import re
from pathlib import Path

import numpy as np

from bench.harness.folders import writing
from bench.harness.process import Failure
from bench.workloads.graphs import Array
from bench.workloads.models import Model, Tensors, save_sample
from bench.zoo import engines, files

Shapes = dict[str, tuple[int, ...]]  # by input; "" stands for any input with free dimensions

_DTYPES = {"float": "float32", "double": "float64"}


def of_listed(name: str, precision: str) -> tuple[Path, Model]:
    file = files.FILES[name].source.fetch()
    return file, _written(file, Model(name, precision), files.draw(files.FILES[name].inputs))


def of_own(file: Path, shapes: Shapes, precision: str) -> tuple[Path, Model]:
    """The case's name ends in a digest, so that kept results never outlive the file or its inputs."""
    given = file.with_suffix(".npy")
    inputs = [np.load(given)] if given.exists() else _random_inputs(file, shapes)
    digest = hashlib.sha256(b"".join([file.read_bytes(), *(x.tobytes() for x in inputs)])).hexdigest()
    stem, size = re.sub(r"[^\w-]", "_", file.stem), "x".join(map(str, inputs[0].shape if inputs else ()))
    return file, _written(file, Model(f"{stem}-{size}-{digest[:6]}", precision), inputs)


def _written(file: Path, model: Model, inputs: list[Array]) -> Model:
    engine = engines.engine_of(file)
    answers = engines.load(engine, file)(*inputs)
    names: list[list[str]] = [[], []]
    if engine == "onnxruntime":  # MNN goes by names
        session = engines.session(file)
        names = [[each.name for each in ends] for ends in (session.get_inputs(), session.get_outputs())]
    with writing(model.path("npz").parent) as folder:
        save_sample(folder / model.path("npz").name, _named(names[0], inputs), _named(names[1], [*answers]))
    return model


def _named(names: list[str], arrays: list[Array]) -> Tensors:
    return dict(zip(names or map(str, range(len(arrays))), arrays, strict=True))


def _random_inputs(file: Path, shapes: Shapes) -> list[Array]:
    """Floats are from 0 to 1, and bytes from 0 to 255. Other integers are 0, which is a valid index."""
    if engines.engine_of(file) == "xnnpack":
        declared = [
            (x["name"], x["shape"].tolist(), x["dtype"])
            for x in engines.interpreter(file).get_input_details()
        ]
    else:
        declared = [
            (x.name, x.shape, x.type[len("tensor(") : -1]) for x in engines.session(file).get_inputs()
        ]
    rng, inputs = np.random.default_rng(0), []
    for name, dims, kind in declared:
        dtype = np.dtype(_DTYPES.get(kind, kind))
        shape = _whole_shape(name, [n if isinstance(n, int) and n > 0 else 0 for n in dims], shapes)
        inputs.append(np.asarray(rng.random(shape) * (256 if dtype == np.uint8 else 1), dtype))
    return inputs


def _whole_shape(name: str, found: list[int], shapes: Shapes) -> tuple[int, ...]:
    """A free dimension is 0 in `found`."""
    if all(found):
        return tuple(found)
    shape = shapes.get(name) or shapes.get("") or (found[0] or 1, *found[1:])
    if len(shape) != len(found) or not all(f in (0, n) and n for f, n in zip(found, shape, strict=True)):
        spelled = ",".join(str(n or "?") for n in found)
        raise Failure(f"give the whole shape of its input, as --shape {name}={spelled}")
    return shape
