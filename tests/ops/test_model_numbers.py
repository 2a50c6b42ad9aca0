"""The numbers that operators of ONNX give. The models are built without onnx, so these run anywhere."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from armkernels._model.folding import fold_constants
from armkernels._model.model import NEWEST_OPSET, Model, ModelNode, TensorInfo
from armkernels._model.network import _LoadedNetwork

pytestmark = pytest.mark.quick


@pytest.fixture(params=["compiled", "folded"])
def run(request):
    """Runs one node. Folded, it meets plain arrays, as it also does after a shape that depends on values."""

    def run(operator, x, *weights, results=1, **attributes):
        constants = {f"w{i}": np.asarray(w) for i, w in enumerate(weights) if w is not None}
        names = ["" if w is None else f"w{i}" for i, w in enumerate(weights)]
        outputs = tuple(TensorInfo(f"y{i}", None, None) for i in range(results))
        node = ModelNode("node", operator, ("x", *names), tuple(info.name for info in outputs), attributes)
        if request.param == "folded":
            model = fold_constants(Model(NEWEST_OPSET, (), outputs, (node,), constants | {"x": x}))
            return _LoadedNetwork(model, "float32")()
        model = Model(NEWEST_OPSET, (TensorInfo("x", x.shape, x.dtype),), outputs, (node,), constants)
        return _LoadedNetwork(model, "float32")(x)

    return run


def f32(*values):
    return np.array(values, np.float32)


def logistic(x):
    return 1 / (1 + math.exp(-x))


SELU = 1.6732631921768188, 1.0507010221481323
CURVES = {
    "Celu": lambda x: max(x, 0) + math.expm1(min(x, 0)),
    "Elu": lambda x: x if x > 0 else math.expm1(x),
    "Mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "Selu": lambda x: SELU[1] * (x if x > 0 else SELU[0] * math.expm1(x)),
    "Sigmoid": logistic,
    "Softplus": lambda x: math.log1p(math.exp(x)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x: x * logistic(x),
    "Tanh": math.tanh,
}
MORE_CURVES = {
    "Erf": math.erf,
    "Gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "HardSwish": lambda x: x * min(max(x / 6 + 0.5, 0), 1),
    "LeakyRelu": lambda x: x if x > 0 else x * float(np.float32(0.01)),
}
POINTS = -60, -20, -15, -1.1, -1e-3, -1e-8, 0, 1e-8, 0.3, 15, 100


@pytest.mark.parametrize("name", CURVES)
def test_curves_are_right_to_their_own_size(run, name):
    x = f32(*POINTS)
    assert_allclose(run(name, x), list(map(CURVES[name], x.tolist())), rtol=2e-6)


@pytest.mark.parametrize("name", CURVES | MORE_CURVES)
def test_curves_in_float64(run, name):
    y = run(name, np.array(POINTS))
    assert y.dtype == np.float64
    assert_allclose(y, list(map((CURVES | MORE_CURVES)[name], POINTS)), rtol=1e-13)


BIG = 2.0**24 + 1  # the first integer that float32 lacks
ONE, ZERO = np.ones(1), np.zeros(1)
IN_FLOAT64 = [  # of BIG and BIG + 2
    ("Softmax", (), {}, [logistic(-2), logistic(2)]),
    ("LogSoftmax", (), {}, np.log([logistic(-2), logistic(2)])),
    ("Gelu", (), {"approximate": "tanh"}, [BIG, BIG + 2]),
    ("MaxPool", (), {"kernel_shape": (1, 2)}, [BIG + 2]),
    ("GlobalMaxPool", (), {}, [BIG + 2]),
    ("AveragePool", (), {"kernel_shape": (1, 2)}, [BIG + 1]),
    ("GlobalAveragePool", (), {}, [BIG + 1]),
    ("GlobalLpPool", (), {"p": 1}, [2 * BIG + 2]),
    ("Conv", (np.ones((1, 1, 1, 1)),), {}, [BIG, BIG + 2]),
    ("ConvTranspose", (np.ones((1, 1, 1, 2)),), {}, [BIG, 2 * BIG + 2, BIG + 2]),
    ("InstanceNormalization", (ONE, ZERO), {"epsilon": 3.0}, [-0.5, 0.5]),
    ("GroupNormalization", (ONE, ZERO), {"epsilon": 3.0, "num_groups": 1}, [-0.5, 0.5]),
    ("LayerNormalization", (ONE,), {"epsilon": 3.0}, [-0.5, 0.5]),
    ("BatchNormalization", (f32(1), f32(0), f32(2**24), f32(8)), {"epsilon": 1.0}, [1 / 3, 1]),
    ("Resize", (None, f32(1, 1, 1, 2)), {"mode": "linear"}, BIG + np.array([0, 0.5, 1.5, 2])),
    ("GridSample", (f32(0.1, 0).reshape(1, 1, 1, 2),), {"align_corners": 1}, [BIG + 1 + f32(0.1).item()]),
]


@pytest.mark.parametrize(("name", "weights", "attributes", "expected"), IN_FLOAT64)
def test_layers_in_float64(run, name, weights, attributes, expected):
    y = run(name, np.array([[[[BIG, BIG + 2]]]]), *weights, **attributes)
    assert y.dtype == np.float64
    assert_allclose(y.ravel(), expected, rtol=1e-15, atol=1e-8)


@pytest.mark.parametrize(("dtype", "big"), [("i4", 2**30 + 1), ("i8", 2**62 + 1), ("u8", 2**63 + 1)])
def test_large_integers_keep_their_bits(run, dtype, big):
    x = np.array([[[[big, big + 2]]]], dtype)
    for name, weights, attributes, expected in [
        ("MaxPool", (), {"kernel_shape": (1, 2)}, [big + 2]),
        ("ReduceMax", (), {}, [big + 2]),
        ("ReduceMean", (), {}, [big + 1]),
        ("Shrink", (), {"bias": 2.0}, [big - 2, big]),
        ("Pow", (f32(1),), {}, [big, big + 2]),
        ("Resize", (None, f32(1, 1, 2, 1)), {}, [big, big + 2] * 2),
    ]:
        y = run(name, x, *weights, **attributes)
        assert (y.dtype, y.ravel().tolist()) == (dtype, expected), name


def test_integer_reductions(run):
    assert run("ReduceMean", np.int32([[-3, -4], [3, 4], [-3, 4]]), [1], keepdims=0).tolist() == [-3, 3, 0]
    assert run("ReduceL2", np.int32([300_000, 400_000]), keepdims=0) == 500_000


@pytest.mark.parametrize("base", ["i4", "i8"])
@pytest.mark.parametrize("exponent", ["i1", "i4", "i8", "f4"])
def test_integer_powers(run, base, exponent):
    y = run("Pow", np.array([1, 2, -1, -1, -2, -3, 7], base), np.array([-1, -1, -3, -2, -1, 19, 0], exponent))
    assert (y.dtype, y.tolist()) == (base, [1, 0, -1, 1, 0, (-3) ** 19, 1])


def test_an_exponent_keeps_its_bits(run):
    assert run("Pow", f32(-1), np.int64([2**24 + 1])) == -1
    assert run("Pow", np.int32([2]), np.int64([-(2**32)])) == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_cast_to_float16_rounds(run, dtype):
    x = np.array([1.0001, 2049, 2051, 70000, -65520, 65519, 1e-7, 1e-8, np.nan], dtype)
    assert_array_equal(run("Cast", x, to=10), [1, 2048, 2052, np.inf, -np.inf, 65504, 2.0**-23, 0, np.nan])


def test_a_cast_rounds_on_and_around_every_tie(run):
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), f32(1e-40, 3e38)])
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        assert run("Cast", x, to=10).tobytes() == x.astype(np.float16).astype(np.float32).tobytes()


@pytest.mark.parametrize("length", [0, 2000])
def test_nan_is_the_largest(run, length):
    x = f32(1, np.nan, 3, np.inf, -np.nan, 3, *[2] * length)
    values, indices = run("TopK", x, [5], results=2)
    assert_array_equal(values, [np.nan, np.nan, np.inf, 3, 3])
    assert indices.tolist() == [1, 4, 3, 2, 5]
    assert run("TopK", x, [1], results=2)[1].tolist() == [1]
    assert run("TopK", x, [len(x)], results=2, largest=0)[1].tolist()[-5:] == [2, 5, 3, 1, 4]
    assert (run("ArgMax", x), run("ArgMax", x, select_last_index=1)) == (1, 4)
    assert np.isnan([run("ReduceMax", x), run("ReduceMin", x)]).all()


def test_zero_points_for_each_matrix_of_a_batch(run):
    random = np.random.default_rng(0)
    a, b, a_zero, b_zero = (
        random.integers(0, 256, shape, np.uint8) for shape in [(2, 3, 4), (2, 4, 5), (2, 3, 1), (2, 1, 5)]
    )
    sums = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    assert_array_equal(run("MatMulInteger", a, b, a_zero, b_zero), sums)
    a_scale, b_scale = (np.float32(0.5 ** (zero % 3)) for zero in (a_zero, b_zero))
    y = run("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, np.float32(256), np.uint8(128))
    assert_array_equal(y, np.clip(np.rint(sums * a_scale * b_scale / 256) + 128, 0, 255))


def test_an_index_of_no_coordinates_means_the_whole_tensor(run):
    x, updates, twice = f32(1, 2), f32([10, 20], [30, 40]), np.zeros((2, 0), np.int64)
    assert run("ScatterND", x, twice[0], updates[0]).tolist() == [10, 20]
    assert run("ScatterND", x, twice, updates, reduction="add").tolist() == [41, 62]
    assert run("ScatterND", x, twice[:0], updates[:0]).tolist() == [1, 2]
    assert run("GatherND", x, twice).tolist() == [[1, 2], [1, 2]]
    assert run("GatherND", updates, twice, batch_dims=1).tolist() == updates.tolist()


TERMS = 40_000
LONG_SUMS = [  # of 0.1, in the shape (1, 1, TERMS, 2)
    ("CumSum", (2,), {}, 0.1 * TERMS),
    ("ReduceSum", ([2],), {}, 0.1 * TERMS),
    ("ReduceL1", ([2],), {}, 0.1 * TERMS),
    ("ReduceL2", ([2],), {}, 0.1 * TERMS**0.5),
    ("ReduceSumSquare", ([2],), {}, 0.01 * TERMS),
    ("ReduceLogSum", ([2],), {}, math.log(0.1 * TERMS)),
    ("ReduceMean", ([2],), {}, 0.1),
    ("Einsum", (), {"equation": "...ij->...j"}, 0.1 * TERMS),
    ("Einsum", (np.ones(TERMS, np.float32),), {"equation": "abij,i"}, 0.1 * TERMS),
    ("LpNormalization", (), {"axis": 2, "p": 1}, 1 / TERMS),
    ("LpNormalization", (), {"axis": 2}, TERMS**-0.5),
    ("RMSNormalization", (f32(1),), {"axis": 2, "epsilon": 0.0}, 1),
    ("LpPool", (), {"kernel_shape": (TERMS, 1), "p": 1}, 0.1 * TERMS),
    ("AveragePool", (), {"kernel_shape": (TERMS // 2, 1), "dilations": (2, 1)}, 0.1),
]


@pytest.mark.parametrize(("name", "weights", "attributes", "expected"), LONG_SUMS)
def test_long_sums_do_not_drift(run, name, weights, attributes, expected):
    y = run(name, np.full((1, 1, TERMS, 2), 0.1, np.float32), *weights, **attributes)
    assert y.dtype == np.float32
    assert_allclose(y.ravel()[-1], expected, rtol=1e-5)


def test_many_updates_of_one_place_do_not_drift(run):
    places, updates = np.zeros(TERMS, np.int64), np.full(TERMS, 0.1, np.float32)
    assert_allclose(run("ScatterElements", f32(0), places, updates, reduction="add"), 0.1 * TERMS, rtol=1e-6)


@pytest.mark.parametrize("value", [0.7, 114.1, -3e9])
def test_norms_of_flat_data_are_zero(run, value):
    x = np.full((3, 1, 37, 21), value)
    assert not run("MeanVarianceNormalization", x.astype(np.float32)).any()
    assert not run("MeanVarianceNormalization", x).any()
    assert not run("InstanceNormalization", x, ONE, ZERO, epsilon=1e-12).any()
    assert not run("LayerNormalization", x, ONE, epsilon=1e-12).any()
    inverse_deviation = run("LayerNormalization", x.astype(np.float32), f32(1), epsilon=1e-12, results=3)[2]
    assert_allclose(inverse_deviation, 1e6, rtol=1e-6)
