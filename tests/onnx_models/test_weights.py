"""A model's weights are held, scanned and packed once, however many shapes it meets."""

import tracemalloc

import numpy as np
import pytest
from graphs import floats, ints, model, node, runtime_outputs
from support import bits, noise

import armkernels as ak
from armkernels._weights.quantised import QuantisedWeight

# The nodes after w = DequantizeLinear(q), the shape of q, and that of x.
USES = {
    "MatMul": ([node("MatMul", "x w")], (512, 512), ("n", 512)),
    "Gemm": ([node("Gemm", "x w", transB=1)], (512, 512), ("n", 512)),
    "transposed": ([node("Transpose", "w", "t"), node("MatMul", "x t")], (512, 512), ("n", 512)),
    "reshaped": ([node("Reshape", "w square", "t"), node("MatMul", "x t")], (64, 4096), ("n", 512)),
    "on the left": ([node("MatMul", "w x")], (512, 512), (512, "n")),
    "Conv": ([node("Conv", "x w", auto_pad="SAME_LOWER")], (256, 256, 2, 2), (1, 256, 5, "n")),
    "ConvTranspose": ([node("ConvTranspose", "x w", strides=[2, 2])], (256, 256, 2, 2), (1, 256, 2, "n")),
    "grouped": ([node("ConvTranspose", "x w", group=2)], (256, 256, 2, 2), (1, 256, 2, "n")),
}


def quantised(nodes, shape, inputs, axis, dtype, **constants):
    count = shape[axis]
    constants |= {"q": bits(*shape, dtype=dtype), "z": bits(count, dtype=dtype), "s": noise(count) / 999}
    return model([node("DequantizeLinear", "q s z", "w", axis=axis), *nodes], inputs, **constants)


def assert_as_runtime(proto, network, *inputs):
    (expected,) = runtime_outputs(proto, *inputs)
    np.testing.assert_allclose(network(*inputs), expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(("axis", "dtype"), [(0, np.int8), (1, np.uint8)])
@pytest.mark.parametrize("name", USES)
def test_new_shapes_make_no_more_floats(name, axis, dtype, monkeypatch):
    nodes, shape, free = USES[name]
    proto = quantised(nodes, shape, {"x": free}, axis, dtype, square=ints(512, 512))
    network, xs = (
        ak.load(proto),
        [noise(*(n if size == "n" else size for size in free)) for n in range(4, 20)],
    )
    for x in xs[0], xs[-1]:
        assert_as_runtime(proto, network, x)
    made, values = [], QuantisedWeight.values
    monkeypatch.setattr(QuantisedWeight, "values", lambda self: made.append(self.size) or values(self))
    for x in xs:
        network(x)
    assert sum(made) <= np.prod(shape)  # the planner may want one more form


@pytest.mark.parametrize("picked", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_gather_dequantises_only_what_it_picks(axis, picked):
    indices = ints(3, -1, 0, 3, 7, 9).reshape(2, 3)
    proto = quantised([node("Gather", "w i", axis=picked)], (1024, 1024), {"i": indices}, axis, np.uint8)
    assert_as_runtime(proto, ak.load(proto), indices)
    data = proto.SerializeToString()
    tracemalloc.start()
    ak.load(data)(indices)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20  # the table in floats


def test_a_quantised_weight_as_an_output():
    proto = quantised([node("Slice", "w a b")], (5, 4), {"x": floats(1)}, 1, np.int8, a=ints(1), b=ints(4))
    assert_as_runtime(proto, ak.load(proto), floats(1))


@pytest.mark.parametrize("varying", [(), (0,), (1,), (2,), (0, 2)])
@pytest.mark.parametrize(
    "shape", [(120,), (4, 30), (24, 5), (2, 2, 6, 5), (8, 15), (5, 6, 4), (1, 4, 1, 3, 10, 1)]
)
def test_parameters_follow_a_reshape(varying, shape):
    q, scales = bits(4, 6, 5), noise(*(n if i in varying else 1 for i, n in enumerate((4, 6, 5))))
    weight = QuantisedWeight(q, scales, np.rint(scales * 9))
    np.testing.assert_array_equal(
        weight.reshape(shape).values(), ((q - np.rint(scales * 9)) * scales).reshape(shape)
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ba,ac", [(2, 3), (3, 4)]),
        ("aB", [(2, 3)]),
        ("...ij,...jk", [(5, 1, 2, 3), (6, 3, 4)]),
        ("i...i->...i", [(3, 2, 3)]),
        ("ij,ij->", [(2, 1), (2, 3)]),
    ],
)
def test_the_shape_of_an_einsum(equation, shapes):
    inputs = {f"x{i}": noise(*shape) for i, shape in enumerate(shapes)}
    y = ak.load(model(node("Einsum", " ".join(inputs), equation=equation), inputs))(*inputs.values())
    expected = np.einsum(equation, *inputs.values())
    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, atol=1e-5)
