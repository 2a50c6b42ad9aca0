"""A trace with free sizes holds at other sizes, and its shapes are NumPy's."""

import itertools

import numpy as np
import pytest

import armkernels as ak
from armkernels._graph.graph import Node
from armkernels._graph.likeness import alike
from armkernels._graph.traced import trace
from armkernels._ops.fallback import Numpy
from armkernels._sizes import Size, Tape, filler

EXPRESSIONS = """
    x.reshape(-1, x.shape[1])
    x[:, 1:].transpose(1, 0, 2).reshape(x.shape[1] - 1, -1)
    np.expand_dims(x, (0, -1)).squeeze()
    x.swapaxes(0, 1).ravel()
    x[1:-1, ::2, None, -1]
    x[::-1, -2::-3]
    x[:, : x.shape[1] // 2]
    x[x.shape[0] - 1]
    x[[0, -1], :, [[1], [2]]]
    x[:, i % 3, 0]
    np.take(x, i % 3, axis=1)
    np.take(x, [1, -2])
    np.where(x > 0, x[:1], 0.5)
    np.concatenate([x, x[:, :2]], 1)
    np.stack([i, i], -1)
    np.array_split(x, 3, 1)[1]
    np.split(x, [1, x.shape[0] - 1])[1]
    np.pad(i, [(1, 2), (0, i.shape[0])], "wrap")
    np.tile(i, (2, 1, i.shape[0]))
    x.astype(np.int8).sum(1)
    x.sum((0, 1))
    x.min(1, keepdims=True)
    x.argmax(1)
    i @ i.T
    np.zeros_like(x, bool)
    np.broadcast_to(x[:, :1], (2, *x.shape))
    np.flip(x, 1)
    np.clip(i, 1, 5).cumsum(0)
    x / x.shape[1]
    x.shape[0] - i
    i < i.size
    x + x[0] * np.ones(4, np.float32)
    x[None] @ x.swapaxes(1, 2)
    np.pad(x, [(0, 0), (1, x.shape[0]), (0, 0)])
    written(x)
""".strip().splitlines()


def written(x):
    y = x * 2
    y[1:, -1] = 3
    view = y[:, 1:-1]
    view += 1
    return y


def inputs(rows, columns):
    rng = np.random.default_rng(0)
    return rng.standard_normal((rows, columns, 4), np.float32), rng.integers(0, 99, (rows, columns), np.int32)


def traced(function, tape):
    shape, (x, i) = (Size.at(tape, 0), Size.at(tape, 1)), inputs(2, 2)
    return trace(function, None, [Node(None, (), (*shape, 4), x.dtype), Node(None, (), shape, i.dtype)])[0]


@pytest.mark.parametrize("text", [text.strip() for text in EXPRESSIONS])
def test_a_trace_holds_at_other_sizes(text):
    function, tape = eval("lambda x, i: " + text), Tape([7, 10])
    graph = traced(function, tape)
    shape_for = filler(graph.outputs[0].shape)
    tape.close()
    for sizes in (7, 10), (10, 7), (8, 8), (33, 300):
        values, expected = tape.replay(sizes), function(*inputs(*sizes))
        assert values is not None
        assert (shape_for(values), graph.outputs[0].dtype) == (expected.shape, expected.dtype)
    found = ak.compile(function)(*inputs(7, 10))
    np.testing.assert_allclose(found, function(*inputs(7, 10)), rtol=1e-5, atol=1e-5)


def test_a_size_is_an_operand_of_each_call():
    tape = Tape([7, 10])
    (step,) = [
        node.operation
        for node in traced(lambda x, i: x / x.shape[1], tape).nodes
        if isinstance(node.operation, Numpy)
    ]
    arguments_for = filler(step.arguments)
    assert step.function(*arguments_for(tape.replay([3, 21]))) == np.float32(21)


def test_sizes_that_are_equal_by_chance_are_not_alike():
    tape = Tape([7, 7])
    a, b = Size.at(tape, 0), Size.at(tape, 1)
    assert alike((a + 1,), (1 + a,))
    assert not alike((a,), (b,))


def test_indices_are_numpys():
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    parts = None, ..., -1, 3, slice(None), slice(-9, 2), slice(9, 0, -2), slice(2, 1), [0, 2], np.array(1)
    rng = np.random.default_rng(0)
    for count, _ in itertools.product(range(1, 5), range(150)):
        index = tuple(parts[i] for i in rng.integers(len(parts), size=count))
        network = ak.compile(lambda x, index=index: x[index])
        try:
            expected = x[index]
        except IndexError:
            with pytest.raises(IndexError):
                network(x)
        else:
            np.testing.assert_array_equal(network(x), expected, str(index), strict=True)
