"""Layers whose input is quantised at each call, and float32 products with quantised weights."""

import numpy as np
import pytest
import reference
from choices import pick, sweep
from guards import guarded_call
from support import assert_same_bits, bits, noise

import armkernels as ak
from armkernels._graph import passes
from armkernels._model.operators.matrices import matmul
from armkernels._model.operators.quantised import (
    conv_integer,
    dequantise_weight,
    dynamic_quantize_linear,
    matmul_integer,
)
from armkernels._model.operators.quantised_microsoft import dynamic_quantize_matmul

F = np.float32
SIZES = [1, 3, 8, 17, 33, 64, 300]

# Each takes a layer's result, and an array like it.
EPILOGUES = {
    "nothing": lambda y, r: y,
    "residual": lambda y, r: np.maximum(y + r, 0),
    "curve": lambda y, r: np.tanh(y),
    "late terms": lambda y, r: np.minimum(np.tanh(y) * 3 + 1 + r, 2),
}


def quantised(x):
    """ONNX's definition."""
    low, high = min(x.min(), F(0)), max(x.max(), F(0))
    scale = (high - low) / F(255) if high > low else F(1)
    zero = np.rint(-low / scale)
    return np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8), scale, np.uint8(zero)


def weights(*shape, count):
    """Bytes, their zero points and their scales."""
    dtype, size = pick(np.int8, np.uint8), pick(1, count)
    zeros = bits(size, dtype=dtype) if pick(True, False) else np.full(size, 128 * (dtype == np.uint8), dtype)
    return bits(*shape, dtype=dtype), zeros, (128 + bits(size).astype(F)) / F(1e5)


def run(function, *arrays):
    """The result, and the steps' algorithms."""
    network = ak.compile(function)
    results = [guarded_call(network, list(arrays), at_end) for at_end in (False, True)]
    assert_same_bits(*results)
    return results[0], [step.algorithm for step in network.plan(*arrays).steps]


def assert_close(y, wanted):
    assert y.shape == wanted.shape and np.abs(y - wanted).max() <= 1e-5 * max(1, np.abs(wanted).max())


@pytest.mark.quick
@pytest.mark.parametrize(
    "x",
    [
        noise(3, 7),
        noise(9001) * 50 + 3,
        1 + noise(33) ** 2,
        -1 - noise(5) ** 2,
        np.zeros(2, F),
        F([-1, 5, 509]),
    ],
)
def test_quantising_rounds_as_onnx_does(x, eager_threads):
    eager_threads(2)
    for result, wanted in zip(ak.compile(dynamic_quantize_linear)(x), quantised(x), strict=True):
        assert_same_bits(np.asarray(result), np.asarray(wanted))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_shows(value):
    x, weight = noise(2, 40), bits(40, 3, dtype=np.int8)
    x[1, 5] = value
    assert not np.isfinite(ak.compile(lambda x: dynamic_quantize_matmul(x, weight, F([1])))(x)).any()


@sweep("columns", SIZES)
@pytest.mark.parametrize("name", EPILOGUES)
def test_a_product_is_one_integer_step(columns, name, eager_threads):
    eager_threads(pick(1, 3))
    x = noise(2, pick(1, 3, 11), pick(*SIZES, 1301)) + F(0.5)
    (weight, zeros, scales), bias = weights(x.shape[-1], columns, count=columns), noise(columns)
    residual, epilogue = noise(*x.shape[:2], columns), EPILOGUES[name]
    y, steps = run(
        lambda x, r: epilogue(dynamic_quantize_matmul(x, weight, scales, zeros, bias), r), x, residual
    )
    q, scale, zero = quantised(x)
    sums = (q.astype(int) - zero) @ (weight.astype(int) - zeros)
    assert_close(y, epilogue(sums * (scale * scales) + bias, residual))
    assert steps == ["grid", "arithmetic", "direct"]


@sweep("inputs", [1, 3, 16, 131])
@pytest.mark.parametrize("groups", [1, 3])
def test_a_convolution_pads_with_the_zero_point(inputs, groups):
    x, count, stride = noise(2, inputs * groups, 5, 6) + F(1), groups * pick(1, 5, 20), pick(1, 2)
    weight, zeros, scales = weights(count, inputs, 3, 3, count=count)
    scales, epilogue = scales.reshape(-1, 1, 1), pick(*EPILOGUES.values())
    q, scale, zero = quantised(x)
    centred = weight.astype(int) - zeros.reshape(-1, 1, 1, 1)
    sums = reference.conv2d(q.astype(int) - zero, centred, padding=1, stride=stride, groups=groups)
    residual = noise(*sums.shape)

    def bare(q, zero):
        return conv_integer(q, weight, zero, zeros, group=groups, pads=(1,) * 4, strides=(stride,) * 2)

    def layer(x, r):
        q, scale, zero = dynamic_quantize_linear(x)
        return epilogue(bare(q, zero).astype(F) * (scale * scales), r)

    y, steps = run(layer, x, residual)
    assert_close(y, epilogue(sums * (scale * scales), residual))
    assert "numpy" not in steps
    assert_same_bits(run(bare, q, np.array(zero))[0], sums.astype(np.int32))


@pytest.mark.parametrize("name", ["recognise", "fuse", "integers"])
def test_no_pass_is_needed(name, monkeypatch):
    monkeypatch.setitem(passes.PASSES, name, lambda graph, _: graph)
    x, (weight, zeros, scales) = noise(3, 20), weights(20, 9, count=9)
    y, steps = run(lambda x: np.tanh(dynamic_quantize_matmul(x, weight, scales, zeros)), x)
    q, scale, zero = quantised(x)
    assert_close(y, np.tanh((q.astype(int) - zero) @ (weight.astype(int) - zeros) * (scale * scales)))
    assert len(steps) > 3


def test_float16_leaves_it_in_integers():
    x, (weight, zeros, scales), after = noise(3, 20), weights(20, 9, count=9), ak.Linear(noise(8, 9))

    def layers(x):
        return after(dynamic_quantize_matmul(x, weight, scales, zeros))

    wanted, y = (ak.compile(layers, precision=precision)(x) for precision in ("float32", "float16"))
    assert np.abs(y - wanted).max() < 5e-3 * np.abs(wanted).max()


def test_a_1d_convolution_is_joined_to_its_scaling():
    x, weight = noise(1, 6, 20), bits(4, 6, 3, dtype=np.int8)

    def layer(x):
        q, scale, zero = dynamic_quantize_linear(x)
        return conv_integer(q, weight, zero).astype(F) * scale

    (y, steps), (q, scale, zero) = run(layer, x), quantised(x)
    assert_close(y, reference.conv2d(q[:, :, None].astype(int) - zero, weight[:, :, None])[:, :, 0] * scale)
    assert "numpy" not in steps


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bare_sums_are_exact_beyond_float32(dtype):
    low, high = dtype(np.iinfo(dtype).min), dtype(np.iinfo(dtype).max)
    a, b = np.full((2, 3001), low), bits(3001, 9, dtype=dtype)
    b[:, 0] = low
    y, steps = run(lambda a: matmul_integer(a, b, np.array(high), np.array(high)), a)
    assert_same_bits(y, ((a.astype(int) - high) @ (b.astype(int) - high)).astype(np.int32))
    assert "numpy" not in steps


@sweep("rows", [1, 2, 4, 5])
@pytest.mark.parametrize("name", EPILOGUES)
def test_few_float_rows_leave_the_weights_as_bytes(rows, name):
    x, columns, epilogue = noise(rows, 80), pick(821, 832), EPILOGUES[name]
    (weight, zeros, scales), bias = weights(80, columns, count=columns), noise(columns)
    residual = noise(rows, columns)
    y, steps = run(
        lambda x, r: epilogue(matmul(x, dequantise_weight(weight, scales, zeros)) + bias, r), x, residual
    )
    assert_close(y, epilogue(x @ ((weight.astype(float) - zeros) * scales) + bias, residual))
    assert steps == ["byte_dot" if rows <= 4 else "direct"]
