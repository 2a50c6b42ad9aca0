"""The memory-bound cases. Their limit is a plain copy that reads and writes as many bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bench.workloads.graphs import Array

Form = Callable[..., Array]  # (library, out, *inputs) -> result


@dataclass(frozen=True)
class Move:
    inputs: Callable[[], list[Array]]
    answer: Callable[..., Array]  # (*inputs)
    forms: dict[str, Form]  # by contestant


def _data(*shape: int) -> Array:
    return np.random.default_rng(0).random(shape, np.float32)


def _transpose(shape: tuple[int, ...], axes: tuple[int, ...]) -> Move:
    def numpy(_: Any, out: Array, x: Array) -> Array:
        np.copyto(out, x.transpose(axes))
        return out

    forms: dict[str, Form] = {
        "numpy": numpy,
        "opencv": lambda cv, out, x: cv.transpose(x, out) if x.ndim == 2 else cv.transposeND(x, axes, out),
        "ak": lambda ak, out, x: ak.transpose(x, axes, out=out),
    }
    return Move(lambda: [_data(*shape)], lambda x: x.transpose(axes), forms)


def _pad(mode: Literal["constant", "edge", "reflect"]) -> Move:
    def answer(x: Array) -> Array:
        return np.pad(x, ((0, 0), (0, 0), (2, 2), (2, 2)), mode)

    forms: dict[str, Form] = {
        "numpy": lambda _, out, x: answer(x),
        "ak": lambda ak, out, x: ak.pad2d(x, 2, mode=mode, out=out),
    }
    return Move(lambda: [_data(1, 64, 112, 112)], answer, forms)


def _scale_add(*shape: int) -> Move:
    def numpy(_: Any, out: Array, x: Array, scale: Array, bias: Array) -> Array:
        np.multiply(x, scale[:, None, None], out=out)
        np.add(out, bias[:, None, None], out=out)
        np.maximum(out, 0, out=out)
        return out

    forms: dict[str, Form] = {
        "numpy": numpy,
        "ak": lambda ak, out, x, scale, bias: ak.scale_add(x, scale, bias, activation="relu", out=out),
    }
    return Move(
        lambda: [_data(*shape) - 0.5, _data(shape[1]), _data(shape[1]) - 0.5],
        lambda x, scale, bias: (x * scale[:, None, None] + bias[:, None, None]).clip(0),
        forms,
    )


def _from_image(height: int, width: int) -> Move:
    def answer(frame: Array) -> Array:
        return np.ascontiguousarray((frame * np.float32(1 / 255) - np.float32(0.5)).transpose(2, 0, 1)[None])

    forms: dict[str, Form] = {
        "numpy": lambda _, out, frame: answer(frame),
        "opencv": lambda cv, out, frame: cv.dnn.blobFromImage(frame, 1 / 255, mean=(127.5,) * 3),
        "ak": lambda ak, out, frame: ak.from_image(frame, mean=0.5, out=out),
    }
    return Move(lambda: [(_data(height, width, 3) * 255).astype(np.uint8)], answer, forms)


MOVES = {
    "transpose-1024x1024": _transpose((1024, 1024), (1, 0)),
    "transpose-999x1203": _transpose((999, 1203), (1, 0)),
    "nhwc-to-nchw-3": _transpose((1, 480, 640, 3), (0, 3, 1, 2)),
    "nchw-to-nhwc-2": _transpose((1, 2, 480, 640), (0, 2, 3, 1)),
    "nchw-to-nhwc-64": _transpose((1, 64, 112, 112), (0, 2, 3, 1)),
    "swap-0213": _transpose((2, 197, 12, 64), (0, 2, 1, 3)),
    "pad-constant": _pad("constant"),
    "pad-edge": _pad("edge"),
    "pad-reflect": _pad("reflect"),
    "scale-add-112": _scale_add(1, 64, 112, 112),
    "scale-add-7": _scale_add(8, 512, 7, 7),
    "from-image-vga": _from_image(480, 640),
}
