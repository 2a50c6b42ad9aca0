"""Clock unusual shapes and views, on which a library is easily many times slower than it should be."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import armkernels as ak
from bench.harness.goals import Row, judge
from bench.harness.memory import STATUS, in_new_process, resident_mb
from bench.harness.process import Failure, say
from bench.meter import ratio
from bench.workloads.graphs import Array
from bench.workloads.reference import check

Cliff = tuple[str, Callable[[], Array], Callable[[], Any], float]  # name, ours, PyTorch's, the most allowed

NEAR, LEVEL = 1.5, 1.05


def _data(*shape: int) -> Array:
    return np.random.default_rng(len(shape)).uniform(-0.5, 0.5, shape).astype(np.float32)


def _cliffs(torch: Any) -> Iterator[Cliff]:
    def theirs(function: Any, *arrays: Array, **options: object) -> Callable[[], Any]:
        return partial(function, *map(torch.from_numpy, arrays), **options)

    functional = torch.nn.functional
    x, w = _data(64, 128, 1, 1), _data(128, 256, 7, 7)
    ours = partial(ak.ConvTranspose2d(w), x)
    yield "ConvTranspose2d, 7x7 on 64 single pixels", ours, theirs(functional.conv_transpose2d, x, w), NEAR

    # PyTorch skips the taps that meet only padding if its channels are last.
    x, w = _data(1, 33, 33, 256), _data(256, 3, 3, 256).transpose(0, 3, 1, 2)
    ours = partial(ak.Conv2d(w, dilation=36, padding=36, layout="NHWC"), x)
    dilated = theirs(functional.conv2d, x.transpose(0, 3, 1, 2), w, dilation=36, padding=36)
    yield "Conv2d, dilation and padding 36 on 33x33, NHWC", ours, lambda: dilated().permute(0, 2, 3, 1), NEAR

    x, w = _data(1, 2048), _data(2048, 2048).T
    yield "matmul(x, W.T), 1x2048 by 2048x2048", partial(ak.matmul, x, w), theirs(torch.matmul, x, w), NEAR

    x = _data(10**6)
    w = x + np.float32(0.1)
    yield "matmul of two vectors of 10^6", partial(ak.matmul, x, w), theirs(torch.matmul, x, w), NEAR

    x, w = _data(1, 96, 112, 112), _data(96, 1, 3, 3)
    ours = partial(ak.Conv2d(w, stride=2, padding=1, groups=96), x)
    depthwise = theirs(functional.conv2d, x, w, stride=2, padding=1, groups=96)
    yield "Depthwise 3x3 at stride 2, 96 channels of 112x112", ours, depthwise, LEVEL

    x = _data(10**5, 1, 4, 4)
    pool = theirs(functional.avg_pool2d, x, kernel_size=2)
    yield "avg_pool2d of 10^5 images of 4x4", partial(ak.avg_pool2d, x, 2), pool, NEAR
    mean = theirs(functional.adaptive_avg_pool2d, x, output_size=1)
    yield "global_avg_pool2d of 10^5 images of 4x4", partial(ak.global_avg_pool2d, x), mean, NEAR


def _against_pytorch() -> Iterator[Row]:
    try:
        torch = import_module("torch")
    except ImportError:
        raise Failure("this needs PyTorch: pip install torch") from None
    torch.set_num_threads(1)
    with torch.inference_mode():
        for name, ours, theirs, most in _cliffs(torch):
            say(name)
            check("armkernels", name, np.asarray(ours()), theirs().numpy())
            yield Row(f"Time over PyTorch's: {name}", ratio(ours, theirs, pairs=5), most=most)


def _against_onnx_runtime() -> Iterator[Row]:
    try:
        runtime, cases = import_module("onnxruntime"), import_module("bench.workloads.onnx_cliffs")
    except ImportError:
        raise Failure("this needs onnx and ONNX Runtime: pip install onnx onnxruntime") from None
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    for name, model, inputs in cases.cliffs():
        say(name)
        ours = partial(ak.load(model, outputs=["y"]), **inputs)
        theirs = partial(runtime.InferenceSession(model, options).run, ["y"], inputs)
        check("armkernels", name, np.asarray(ours()), theirs()[0])
        yield Row(f"Time over ONNX Runtime's: {name}", ratio(ours, theirs, pairs=5), most=NEAR)


def _transposed_view() -> Row:
    conv, nhwc = ak.Conv2d(_data(64, 64, 1, 1)), _data(1, 112, 112, 64)
    view = partial(conv, nhwc.transpose(0, 3, 1, 2))
    slow_down = ratio(view, lambda: conv(ak.transpose(nhwc, (0, 3, 1, 2))))
    return Row("Conv2d of a transposed view, over ak.transpose and then Conv2d", slow_down, most=1.1)


def _huge_stride() -> Row:
    start = time.perf_counter()
    ak.ConvTranspose2d(_data(2, 2, 3, 3), stride=256)(_data(1, 2, 5, 5))
    return Row("ConvTranspose2d at stride 256, first call, ms", (time.perf_counter() - start) * 1e3, most=50)


def _thin_linear() -> float:
    ak.set_num_threads(1)
    weight = np.ones((1, 4_000_000), np.float32)
    before = resident_mb()
    linear = ak.Linear(weight)
    linear(weight)
    return (resident_mb() - before) / (weight.nbytes / 1e6)


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.parse_args(arguments)
    ak.set_num_threads(1)
    rows = [*_against_pytorch(), *_against_onnx_runtime(), _transposed_view(), _huge_stride()]
    if STATUS.exists():
        held = in_new_process(_thin_linear)  # a layer may keep its weights both plain and packed
        rows.append(Row("Linear of 1x4,000,000: memory held over the weights' size", held, most=2.2))
    judge("On one thread, and in NCHW unless stated", rows)
