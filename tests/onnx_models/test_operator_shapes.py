"""Operators give their results' shapes by rule, also for free sizes."""

import itertools
import tracemalloc

import graphs
import numpy as np
import pytest
from graphs import floats, node

import armkernels as ak
from armkernels._graph import lifted
from armkernels._graph.graph import Node
from armkernels._graph.symbols import Value
from armkernels._graph.traced import trace
from armkernels._model import model
from armkernels._model.operators import current_node, find
from armkernels._model.operators.interpolation import Axis
from armkernels._sizes import Size, SizeArray, Tape, filler


def sizes(*elements):
    return SizeArray.of(elements, (len(elements),), np.dtype(np.int64))


def op(name, *inputs, **attributes):
    results = find(name, 21).function(*inputs, **attributes)
    return results[-1] if isinstance(results, tuple) else results


EXPRESSIONS = """
    op("Reshape", x, sizes(0, -1, w))
    op("Slice", x, sizes(1, -2), sizes(2**63 - 1, -(2**63)), sizes(2, 3), sizes(2, -1))
    op("Slice", lifted(np.zeros((512, 3))), sizes(0), sizes(w))
    op("Split", x, sizes(h - 2, 2), axis=2, result_count=2)
    op("Range", sizes(1), op("Shape", x, start=3), sizes(2))
    op("Range", floats(0), sizes(w), floats(0.5))
    op("Expand", x[:, :, :1], sizes(h, 1))
    op("Tile", x, sizes(1, h, 1, 2))
    op("Trilu", x, sizes(w - h))
    op("TopK", x, sizes(w - 1))
    op("OneHot", x, sizes(h), floats(0, 1))
    op("Gather", x, sizes(0, -1), axis=3)
    op("GatherElements", x, x.astype(int), axis=3)
    op("GatherND", x, x[..., :1].astype(int), batch_dims=2)
    op("Pad", x, sizes(0, 1, h, -1, 0, 0, 0, w))
    op("Resize", x, None, floats(1, 1, 0.7, 1.5), mode="cubic")
    op("MaxPool", x, kernel_shape=(2, 2), dilations=(2, 2), strides=(2, 2), ceil_mode=1, result_count=2)
    op("AveragePool", x, kernel_shape=(3, 3), dilations=(2, 2), strides=(2, 2), auto_pad="SAME_UPPER")
    op("Resize", x, None, floats(1, 1, 2, 2))
    op("Resize", x, None, None, sizes(1, 3, 2 * h + 1, 64), mode="linear")
    op("GlobalMaxPool", x)
    op("ConstantOfShape", sizes(h, w))
    op("Dropout", x)
    op("ArgMax", x, axis=3, select_last_index=1)
    op("ReduceLogSumExp", x, sizes(2))
    op("CumSum", x, sizes(3))
""".strip().splitlines()


@pytest.mark.parametrize("text", [text.strip() for text in EXPRESSIONS])
def test_a_trace_holds_at_other_sizes(text, monkeypatch):
    monkeypatch.delattr(Value, "in_numpy")  # which runs a function on zeros

    def function(x):
        token = current_node.set(model.ModelNode("Test", "test", (), (), {}))
        try:
            return eval(text, globals() | {"lifted": lifted, "x": x, "h": x.shape[2], "w": x.shape[3]})
        finally:
            current_node.reset(token)

    tape = Tape([7, 10])
    x = Node(None, (), (1, 3, Size.at(tape, 0), Size.at(tape, 1)), np.dtype(np.float32))
    (y,) = trace(function, None, [x])[0].outputs
    shape_for = filler(y.shape)
    tape.close()
    for size in (7, 10), (10, 7), (8, 8), (33, 300):
        values, expected = tape.replay(size), function(np.zeros((1, 3, *size), np.float32))
        assert values is not None
        assert (shape_for(values), y.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(32768, 32768), (1, 2**26)])
def test_no_step_runs_to_learn_its_shape(mode, scales):
    nodes = [node("Resize", "x - scales", "r", mode=mode), node("Conv", "r w")]
    weights = {"scales": floats(1, 1, *scales), "w": np.ones((1, 2, 1, 1), np.float32)}
    proto = graphs.model(nodes, {"x": (1, 1, 1, 1)}, **weights)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="Conv"):
            ak.load(proto)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_the_rule_for_nearest_pixels_is_the_kernels():
    ways = ("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("asymmetric", "round_prefer_ceil")
    for length, (transform, rounding) in itertools.product((1, 3, 14, 100), ways):
        row = np.arange(length, dtype=np.float32).reshape(1, 1, -1)
        for new in (*range(1, 50), *range(length, 64 * length, length)):
            axis = Axis(length, new, None, transform)
            agree = np.array_equal(axis.nearest(rounding).indices[0], ak.resize2d(row, (1, new)).ravel())
            assert axis.picks_like_kernel(rounding) == agree
