"""`python -m armkernels profile`: how fast a model runs here, and where its time goes."""

import re
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import armkernels as ak

from ._graph.reports import Profile, in_columns
from ._model.model import Array, TensorInfo, check_size, printable, quoted, shape_text
from ._quantise.samples import read_samples

_SECONDS, _LEAST_FRAMES = 1.0, 3  # of timing
_SLOWEST = 10  # steps shown


def profile(
    path: str, shapes: Sequence[str], threads: int | None, precision: str, files: Sequence[str] = ()
) -> None:
    if threads is not None:
        ak.set_num_threads(threads)
    start = time.perf_counter()
    network = ak.load(path, precision=precision)
    loading = time.perf_counter() - start
    if len(files) == 1 and files[0].endswith(".npz"):
        arrays = [*read_samples(files, network.inputs)[0].values()]
    else:
        arrays = [np.load(file) for file in files] or _examples(network.inputs, shapes)
    start = time.perf_counter()
    results = network(*arrays)
    first_frame = time.perf_counter() - start

    outputs = results if isinstance(results, tuple) else [results]
    for kind, infos, values in ("input", network.inputs, arrays), ("output", network.outputs, outputs):
        for info, value in zip(infos, values, strict=True):
            print(f"{kind:<8}{printable(info.name)}  {value.dtype} {value.shape}", flush=True)
    frame = _median_seconds(lambda: network(*arrays))
    _print_slowest(network.profile(*arrays))
    plan, count = network.plan(*arrays), ak.get_num_threads()
    weights, activations = plan.weight_bytes / 1e6, plan.activation_bytes / 1e6
    print(f"memory  {weights:.1f} MB of weights, {activations:.1f} MB of activations")
    print(f"start   {1000 * loading:.0f} ms to load, {1000 * first_frame:.0f} ms for the first frame")
    dtypes = " and ".join(sorted({step.dtype.name for step in plan.steps if step.algorithm != "numpy"}))
    print(
        f"speed   {1000 * frame:.2f} ms a frame, {1 / frame:.1f} frames a second, in {dtypes or 'NumPy'} "
        f"on {ak.info().backend} with {count} thread{'s' * (count > 1)}"
    )
    if precision == "float16":
        _print_differences(network, ak.load(path), arrays)


def _print_differences(network: Any, exact: Any, arrays: Sequence[Array]) -> None:
    """Says whether float16 is safe for this model, on these inputs."""
    if network.precision != "float16":
        print("float16 this CPU has none, so the model ran in float32")
        return
    both = [
        results if isinstance(results, tuple) else [results] for results in (network(*arrays), exact(*arrays))
    ]
    for info, ours, wanted in zip(network.outputs, *both, strict=True):
        if ours.shape != wanted.shape:
            verdict = f"has shape {ours.shape}, and {wanted.shape} in float32"
        else:
            error, peak = (
                np.abs(x).max(initial=0) for x in (ours.astype(float) - wanted, wanted.astype(float))
            )
            verdict = (
                f"differs from float32 by up to {error:.3g}, {error / (peak or 1):.2%} of its largest value"
            )
        print(f"float16 {printable(info.name)} {verdict}")
    step = network._first_overflow(*arrays)
    print(
        f"float16 first overflowed in {printable(step.name)} ({step.operation})"
        if step
        else "float16 no step overflowed"
    )


def _parse_shapes(options: Sequence[str], names: list[str]) -> dict[str, tuple[int, ...]]:
    if len(options) > 1 and all(map(str.isdecimal, options)):  # --shape 1 3 224 224
        options = [",".join(options)]
    shapes = {}
    for position, option in enumerate(options):
        name, _, sizes = option.rpartition("=")
        if not re.fullmatch(r"[(\[]?\d+([,x ]+\d+)*,?[)\]]?", sizes):
            raise ValueError(f"--shape takes sizes such as 1,3,224,224 or NAME=1,3,224,224, got {option!r}")
        if name and name not in names:
            raise ValueError(f"the model has no input {quoted(name)}, only {', '.join(map(quoted, names))}")
        if not name and position >= len(names):
            raise ValueError(
                f"got more shapes than the model's {len(names)} input(s); write --shape 1,3,224,224"
            )
        shapes[name or names[position]] = tuple(map(int, re.findall(r"\d+", sizes)))
    return shapes


def _examples(inputs: Sequence[TensorInfo], options: Sequence[str]) -> list[Array]:
    shapes = _parse_shapes(options, [info.name for info in inputs])
    for info in inputs:
        if info.shape is not None and None not in info.shape[1:]:
            shapes.setdefault(info.name, tuple(size or 1 for size in info.shape))
    free = [f"{quoted(info.name)} {shape_text(info.shape)}" for info in inputs if info.name not in shapes]
    if free:
        raise ValueError(f"choose the free sizes of {', '.join(free)}, each as in --shape NAME=1,3,224,224")
    return [_example(info, shapes[info.name]) for info in inputs]


def _example(info: TensorInfo, shape: tuple[int, ...]) -> Array:
    x = np.ones(check_size(shape), info.dtype)  # a valid size, count or index, if it is an integer
    if x.dtype.kind == "f" or x.dtype == np.uint8:
        x[...] = np.random.default_rng(0).random(shape, np.float32) * (1 if x.dtype.kind == "f" else 255)
    elif info.quantization:
        x[...] = np.random.default_rng(0).integers(-128, 128, shape)
    return x


def _print_slowest(steps: Profile) -> None:
    total = steps.seconds or 1
    slowest = sorted(steps, key=lambda step: -step.seconds)[:_SLOWEST]
    print(f"\nThe slowest {len(slowest)} of {len(steps)} steps:")
    rows = [
        [s.operation, s.algorithm, "x".join(map(str, s.output_shape)), printable(s.name)] for s in slowest
    ]
    for step, line in zip(slowest, in_columns(rows), strict=True):
        print(f"{1000 * step.seconds:9.3f} ms {step.seconds / total:6.1%}  {line.rstrip()}")
    in_numpy = [step.seconds for step in steps if step.algorithm == "numpy"]
    print(f"\nNumPy   {len(in_numpy)} step(s), {sum(in_numpy) / total:.1%} of the time")


def _median_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    end = time.perf_counter() + _SECONDS
    while len(times) < _LEAST_FRAMES or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
