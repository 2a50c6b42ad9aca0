"""Turns anyone's .onnx file into a case: a copy in the cache, with its inputs' shapes fixed."""

import argparse
import hashlib
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.harness.folders import CACHE, writing
from bench.harness.process import Failure

Shapes = dict[str, tuple[int, ...]]  # by input; "" stands for any input with free dimensions

IMPORTED = CACHE / "imported"


def is_file(case: str) -> bool:
    return case.endswith(".onnx")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="[INPUT=]1,3,H,W",
        help="of an .onnx file's input that has free dimensions; may repeat",
    )


def take_in(path: Path, shapes: Shapes) -> str:
    """Returns the case's name. It ends in a digest, so that kept results never outlive the model."""
    try:
        model = import_module("onnx").load(path)
    except Exception as error:  # onnx is missing, or any of protobuf's own errors
        raise Failure(f"cannot read {path}: {error}") from None
    sizes = [_fix_shape(path, value, shapes) for value in inputs_of(model)]
    data = model.SerializeToString()
    stem, size = re.sub(r"[^\w-]", "_", path.stem), "x".join(map(str, sizes[0] if sizes else ()))
    case = f"{stem}-{size}-{hashlib.sha256(data).hexdigest()[:6]}.onnx"
    if not (IMPORTED / case).exists():
        with writing(IMPORTED) as folder:
            (folder / case).write_bytes(data)
    return case


def inputs_of(model: Any) -> list[Any]:
    """Old files list their weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def _fix_shape(path: Path, value: Any, shapes: Shapes) -> tuple[int, ...]:
    dims = value.type.tensor_type.shape.dim
    found = tuple(max(dim.dim_value, 0) for dim in dims)
    if all(found):
        return found
    shape = shapes.get(value.name) or shapes.get("") or (found[0] or 1, *found[1:])
    fits = len(shape) == len(found) and all(f in (0, n) and n for f, n in zip(found, shape, strict=True))
    if not fits:
        spelled = ",".join(str(n or "?") for n in found)
        raise Failure(f"{path}: give the whole shape of its input, as --shape {value.name}={spelled}")
    for dim, n in zip(dims, shape, strict=True):
        dim.dim_value = n
    return shape


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, numbers = text.rpartition("=")
    if not re.fullmatch(r"[1-9]\d*([,x][1-9]\d*)*", numbers):
        raise argparse.ArgumentTypeError(f"expected a shape such as 1,3,640,640, got {text!r}")
    return name, tuple(map(int, re.split("[,x]", numbers)))
