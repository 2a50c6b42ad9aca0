"""The commands `quantize` and `compare`. ONNX Runtime judges what they write."""

import re
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import armkernels as ak
from armkernels.__main__ import main
from armkernels._quantise.errors import Part, Reference, error, parts, worst
from armkernels._quantise.samples import read_samples

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.native

SHAPE = 1, 8, 12, 12


class Graph:
    """Each node is named as its result is."""

    def __init__(self):
        self.nodes, self.constants, self.rng = [], [], np.random.default_rng(0)

    def __call__(self, operator, *inputs, name=None, results=1, **attributes):
        name = name or f"{operator}{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(x, n) for x, n in zip(inputs, names, strict=True) if x is not n
        ]
        outputs = [name, *(f"{name}:{i}" for i in range(1, results))]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return name if results == 1 else outputs

    def conv(self, x, name=None, gains=1, input_gains=1):
        weight = self.rng.normal(0, 0.15, (8, 8, 3, 3)) * np.reshape(gains, (-1, 1, 1, 1))
        weight = np.float32(weight * np.reshape(input_gains, (-1, 1, 1)))
        return self("Conv", x, weight, np.zeros(8, np.float32), name=name, pads=[1] * 4)

    def save(self, output, opset=17, path="model.onnx"):
        image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "test", [image], [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
        helper.set_model_props(model, {"names": "{0: 'cat'}"})
        onnx.save(onnx.shape_inference.infer_shapes(model), path)


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("samples.npy", np.random.default_rng(1).random((16, *SHAPE[1:]), np.float32) - 0.5)


UNSEEN = np.random.default_rng(2).random(SHAPE, np.float32) - 0.5


@pytest.fixture
def command(capsys):
    def run(*words, fails=False):
        words = [*words, *["--samples", "samples.npy"] * ("--samples" not in words)]
        if not fails:
            assert main(words) == 0
            return capsys.readouterr().out
        with pytest.raises(SystemExit, match="2"):
            main(words)
        return capsys.readouterr().err

    return run


def both_results():
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    sessions = (onnxruntime.InferenceSession(path, options) for path in ("model.onnx", "int8.onnx"))
    return [session.run(None, {"x": UNSEEN})[0] for session in sessions]


def near(got, wanted, tolerance=0.06):
    return np.sqrt(np.mean((got - wanted) ** 2)) < tolerance * wanted.std()


def float_steps():
    return [step.operation for step in ak.load("int8.onnx").plan(UNSEEN).steps if step.dtype != np.int8]


@pytest.mark.parametrize("opset", [11, 17])
def test_an_easy_model_runs_wholly_in_integers(command, opset):
    g = Graph()
    a, b = g("Relu", g.conv("x")), g.conv("x")
    halves = g("Split", g("Mul", b, g("Sigmoid", b)), results=2, axis=1)
    y = g("Add", a, g.conv(g("Concat", *halves[::-1], axis=1)))
    y = g("Flatten", g("MaxPool", y, kernel_shape=[4, 4], strides=[4, 4]))
    g.save(g("Gemm", y, np.float32(g.rng.normal(size=(40, 72))), np.zeros(40, np.float32), transB=1), opset)
    printed = command("quantize", "model.onnx", "int8.onnx")
    assert "4 of 4 layers are in int8" in printed
    wanted, got = both_results()
    assert near(got, wanted) and not float_steps()
    assert ak.load("int8.onnx").metadata["names"] == "{0: 'cat'}"
    assert "quantised already" in command("quantize", "int8.onnx", "again.onnx", fails=True)


def lopsided(layers):
    """Between "wide" and "narrow", one channel is a thousand times the others."""
    g, gains = Graph(), np.array([1000] + [1] * 7)
    y = g.conv(g("Relu", g.conv("x", "wide", gains)), "narrow", input_gains=1 / gains)
    for _ in range(layers):
        y = g.conv(g("Relu", y))
    g.save(y)


def test_only_the_layers_that_need_floats_keep_them(command):
    lopsided(3)
    printed = command("quantize", "model.onnx", "int8.onnx")
    assert re.findall(r"  (\w+) \(Conv\)", printed) == ["wide", "narrow"]
    wanted, got = both_results()
    assert near(got, wanted)
    assert " ".join(float_steps()).count("conv2d") == 2


def test_it_fails_if_it_cannot_get_near(command, tmp_path):
    lopsided(0)
    assert "can't come within 15%" in command("quantize", "model.onnx", "int8.onnx", fails=True)
    assert not (tmp_path / "int8.onnx").exists()
    assert "2 of 2 layers" in command("quantize", "model.onnx", "int8.onnx", "--tolerance", "500")


@pytest.mark.parametrize("joined", ["by a concatenation", "in one layer"])
def test_scores_survive_beside_coordinates(command, joined):
    g = Graph()
    y = g("Relu", g.conv(g("Relu", g.conv("x"))))
    if joined == "in one layer":
        g.save(g.conv(y, "y", [640] * 4 + [1] * 4))
    else:
        g.save(g("Concat", g.conv(y, gains=640), g("Sigmoid", g.conv(y)), axis=1, name="y"))
    printed = command("quantize", "model.onnx", "int8.onnx")
    wanted, got = both_results()
    half = got.shape[1] // 2
    assert near(got[:, :half], wanted[:, :half]) and near(got[:, half:], wanted[:, half:])
    assert f"y[:, 0:{half}]" in printed and f"y[:, {half}:{2 * half}]" in printed


def test_a_model_that_sorts_is_judged_before_it_does(command):
    g = Graph()
    scores = g("Flatten", g.conv(g("Relu", g.conv("x"))), name="scores")
    g.save(g("Cast", g("TopK", scores, np.int64([300]), results=2)[1], to=1))
    printed = command("quantize", "model.onnx", "int8.onnx")
    assert "2 of 2 layers" in printed and "at 'scores'" in printed
    wanted, got = both_results()
    assert len(np.intersect1d(wanted, got)) > 285


def test_steps_are_not_spent_where_an_activation_is_flat(command):
    g = Graph()
    g.save(g.conv(g("HardSwish", g.conv("x", "first", 30))))
    command("quantize", "model.onnx", "int8.onnx")
    grid = {each.name: numpy_helper.to_array(each) for each in onnx.load("int8.onnx").graph.initializer}
    assert (-128 - int(grid["first_zero_point"])) * grid["first_scale"] == pytest.approx(-3, abs=0.3)
    wanted, got = both_results()
    assert near(got, wanted)


def test_compare_finds_the_first_difference(command):
    for path, gain in ("model.onnx", 1), ("other.onnx", 1.2):
        g = Graph()
        g.save(g.conv(g("Relu", g.conv(g.conv("x"), "second", gain)), "y"), path=path)
    printed = command("compare", "model.onnx", "other.onnx")
    assert float(re.search(r"y +([\d.]+)%", printed)[1]) == pytest.approx(20, abs=0.5)
    assert re.findall(r"passes (\S+) at (\w+)", printed) == [("10%", "second")]
    assert "The models agree." in command("compare", "model.onnx", "model.onnx")
    halves = command("compare", "model.onnx", "model.onnx", "--precision", "float16")
    assert ("has no float16" in halves) == (ak.load("model.onnx", precision="float16").precision == "float32")


def test_compare_sees_through_a_relu_that_became_a_rounding(command):
    g = Graph()
    g.save(g.conv(g("Relu", g.conv("x"))))
    command("quantize", "model.onnx", "int8.onnx")
    printed = command("compare", "model.onnx", "int8.onnx")
    assert "at Relu1" in printed and "passes 10%" not in printed


def test_parts():
    rng = np.random.default_rng(0)
    scores = rng.random((1, 80, 500)) ** 50 * np.logspace(0, -6, 80)[:, None]  # most classes never show
    for side in 1, 640:
        y = np.concatenate([rng.random((1, 4, 500)) * side, scores / 10], 1)
        assert list(map(str, parts([y]))) == ["[:, 0:4]", "[:, 4:84]"]
        assert list(map(str, parts([y.transpose(0, 2, 1)]))) == ["[:, :, 0:4]", "[:, :, 4:84]"]
        assert worst(Reference(["y"], [[y]]).errors([[y * (np.arange(84) < 4)[:, None]]])) >= 1
    for count in 1, 3, 30:  # a logit that happens to be small is no part
        assert len(parts(list(rng.normal(size=(count, 1, 1000))))) == 1


def test_errors_of_odd_results():
    x = np.float32([1, np.nan, -np.inf, 3])
    assert error([x], [x], Part()) == (0, 0)
    assert error([x + 1], [x], Part()) == pytest.approx((0.5**0.5, 1))
    for other in np.float32([1, 2, -np.inf, 3]), x[:3]:
        assert error([other], [x], Part()).relative == np.inf
    assert error([x[:1]], [np.zeros(1)], Part()).relative == np.inf


def test_samples_come_singly_or_stacked():
    g = Graph()
    g.save(g.conv("x"))
    np.save("one.npy", UNSEEN.astype(float))
    np.savez("stack.npz", x=[UNSEEN] * 2, other=0)
    found = read_samples(["one.npy", "stack.npz", "samples.npy"], ak.load("model.onnx").inputs)
    assert [(each["x"].shape, each["x"].dtype) for each in found] == [(SHAPE, np.float32)] * 19
    np.testing.assert_array_equal([each["x"] for each in found[:3]], [UNSEEN] * 3)


def test_mistakes(command, monkeypatch):
    g = Graph()
    g.save(g("Relu", "x"))
    np.save("bytes.npy", np.zeros(SHAPE, np.uint8))
    np.save("small.npy", UNSEEN[..., :5])
    np.save("nan.npy", UNSEEN * np.nan)
    np.savez("names.npz", a=UNSEEN, b=UNSEEN)
    for words, message in [
        (["out.onnx"], "no float32 convolution"),
        (["model.onnx"], "the model itself"),
        (["missing/out.onnx"], "folder that exists"),
        (["out.onnx", "--tolerance", "0"], "positive"),
        (["out.onnx", "--samples", "bytes.npy"], "bytes.npy: input 'x' takes float32, got uint8"),
        (["out.onnx", "--samples", "small.npy"], "got (1, 8, 12, 5)"),
        (["out.onnx", "--samples", "nan.npy"], "not finite"),
        (["out.onnx", "--samples", "names.npz"], "lacks 'x'"),
        (["out.onnx", "--samples", "model.onnx"], "must be .npy or .npz"),
    ]:
        assert message in command("quantize", "model.onnx", *words, fails=True)
    for name in "quantize", "runtime":
        monkeypatch.delitem(sys.modules, f"armkernels._quantise.{name}")
    monkeypatch.delattr("armkernels._quantise.runtime")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "armkernels[quantize]" in command("quantize", "model.onnx", "out.onnx", fails=True)
