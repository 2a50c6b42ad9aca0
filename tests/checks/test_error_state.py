"""`np.errstate` neither affects the package nor is affected by it."""

import sys

import numpy as np
import pytest
from calls import FUNCTIONS, KERNELS
from support import assert_same_bits, noise

import armkernels as ak

DATA = ("x", "residual", "product", "a", "b", "frame")
CALLS = FUNCTIONS | KERNELS


def assert_same_when_errors_raise(function):
    with np.errstate(all="raise"):
        result = function()
    with np.errstate(all="ignore"):
        assert_same_bits(result, function())


@pytest.mark.parametrize("size", [1e-50, 1e-40, 1e50])
@pytest.mark.parametrize("name", CALLS)
def test_weights_beyond_float32(name, size, best_back_end_only):
    call = CALLS[name]("NCHW", (2, 5, 4, 7))
    call = call.but(**{k: v.astype(float) * size for k, v in call.arrays().items() if k not in DATA})
    assert_same_when_errors_raise(call.run)


@pytest.mark.parametrize("size", [1e-50, 1e-30, 1e-6, 1e6, 1e50])
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_folds_and_packing(precision, size):
    weight, k, x = np.full((8, 8, 3, 3), size), np.full(8, size), noise(1, 8, 6, 6)

    def function(x):
        factor = np.float32(size)
        folded = ak.fold_batch_norm(weight, k, mean=k, var=k, gamma=k, beta=k)
        y = ak.Conv2d(*folded, activation=("leaky_relu", size))(x * factor) * factor
        y = ak.conv2d(y, weight, k, activation=("clip", -size, size))
        return np.cosh(ak.scale_add(y, k, size, activation=("prelu", k)))

    assert_same_when_errors_raise(lambda: ak.compile(function, precision=precision)(x))


@pytest.mark.parametrize("size", [1e-50, 1e50])
def test_plain_numbers_beyond_float32(size):
    x, frame = noise(1, 2, 4, 4), np.ones((4, 4, 3), np.uint8)
    for function in [
        lambda: ak.scale_add(x, size, size, activation=("leaky_relu", size)),
        lambda: ak.scale_add(x, activation=("clip", -size, size)),
        lambda: ak.conv2d(x, np.ones((2, 2, 1, 1)), activation=("clip", -size, size)),
        lambda: ak.softmax([size, 1]),
        lambda: ak.from_image(frame, scale=size),
        lambda: ak.from_image(frame, size=2, mean=size),
        lambda: ak.nms(np.float64([[0, 0, size, size]]), [1], min(size, 1)),
    ]:
        assert_same_when_errors_raise(function)


@pytest.mark.quick
def test_ctrl_c_at_any_point_leaves_the_state_alone():
    network, x = ak.compile(lambda x: np.cosh(np.sin(x) * 2)), noise(3)
    network(x)
    before, tracer = np.geterr(), sys.gettrace()

    def is_interrupted(countdown):
        def interrupt(frame, *_):
            nonlocal countdown
            frame.f_trace_opcodes = True
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt
            return interrupt

        sys.settrace(interrupt)
        try:
            network(x)
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(tracer)
        return False

    points = 1
    while is_interrupted(points):
        assert np.geterr() == before
        points += 3
    assert points > 100
