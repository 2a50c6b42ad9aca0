"""Winograd in integers gives the direct product's bytes, however it is cut, and never overflows."""

import numpy as np
import pytest
from choices import below, pick, sweep
from integer_graphs import F, Tensor, check, conv, pointwise, tensor
from support import bits

import armkernels as ak
from armkernels._planner import this_machine, winograd
from armkernels._sizes import deriving

pytestmark = pytest.mark.skipif(
    this_machine(1, np.dtype(np.int8)).unit_cost == 1, reason="with sdot, the direct product is faster"
)

SIZES = [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 133]  # around a vector, panel and pass


def algorithms(y, layout="NHWC"):
    return [step.algorithm for step in check(y, layout=layout).steps if step.operation == "conv2d"]


@pytest.fixture
def any_cut(monkeypatch):
    def costs(model):
        return bits(len(model.cuts.tiles), dtype=np.uint32).astype(float)

    monkeypatch.setattr(winograd._Model, "costs", costs)
    deriving._remembered.cache_clear()
    yield
    deriving._remembered.cache_clear()


@sweep("inputs", SIZES)
def test_channels_and_edges(inputs, layout, any_cut):
    x = tensor(pick(1, 2), inputs, 3 + below(9), 3 + below(12), dtype=pick(np.int8, np.uint8))
    options = {"padding": pick(0, 1, ((2, 0), (1, 2))), "padding_mode": pick("constant", "edge", "reflect")}
    y = conv(x, pick(*SIZES), (3, 3), algorithm="winograd4", activation=pick(None, "relu6"), **options)
    assert algorithms(y, layout) == ["winograd4"]


@sweep("threads", [1, 2, 3])
def test_wide_images_and_a_table(threads, layout, any_cut, set_threads):
    set_threads(threads)
    y = conv(tensor(1, 70, 13, 75), 40, (3, 3), padding=1, algorithm="winograd4")
    assert algorithms(pointwise(y, np.tanh), layout) == ["winograd4"]


@pytest.mark.quick
def test_it_is_chosen_for_an_ordinary_layer():
    assert algorithms(conv(tensor(1, 64, 20, 20), 64, (3, 3), padding=1)) == ["winograd4"]


@pytest.mark.quick
def test_the_largest_points():
    """Each tile's pixels have the signs of one point's coefficients."""
    signs = np.sign(ak.winograd.matrices(4, 3)[2])
    tiles = np.where(signs[:, None, :, None] * signs[None, :, None, :] > 0, -128, 127).reshape(36, 1, 6, 6)
    x = Tensor(np.concatenate([tiles, ~tiles]).repeat(5, 1).astype(np.int8), F(0.01), 3)
    taps = np.array([[1, 1, 1], [1, -1, 1]])
    weight = np.where(taps[:, None, :, None] * taps[None, :, None, :] > 0, -128, 127).reshape(4, 1, 3, 3)
    assert algorithms(conv(x, weight.repeat(5, 1).astype(np.int8), algorithm="winograd4")) == ["winograd4"]


@pytest.mark.quick
@pytest.mark.parametrize(("total", "algorithm"), [(2**18 - 1, "winograd4"), (2**18, "direct")])
def test_the_largest_sums(total, algorithm):
    """128 times 2^18 is the first that leaves 26 bits."""
    sizes = np.clip(total - 128 * np.arange(230 * 9), 0, 128).reshape(1, 230, 3, 3)
    weight = np.concatenate([-sizes, np.minimum(sizes, 127)]).astype(np.int8)
    x = Tensor(np.full((1, 230, 6, 7), -128, np.int8), F(0.01), 0)
    assert algorithms(conv(x, weight, algorithm="winograd4")) == [algorithm]
