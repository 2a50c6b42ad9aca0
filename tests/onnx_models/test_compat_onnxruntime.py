"""Each test runs on `armkernels.compat.onnxruntime`, and on ONNX Runtime itself where that is installed."""

import queue

import numpy as np
import pytest
from graphs import floats, model, node, small_chooser
from numpy.testing import assert_array_equal

from armkernels._model.network import _LoadedNetwork
from armkernels.compat import onnxruntime as ours

X, YES = floats(1, 2, shape=(1, 2)), np.array(True)


@pytest.fixture(params=["armkernels.compat.onnxruntime", "onnxruntime"])
def ort(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


@pytest.fixture
def chooser(ort):
    return ort.InferenceSession(small_chooser().SerializeToString())


def two_outputs():
    nodes = [node("Add", "a b", "sum"), node("Neg", "a", "minus")]
    return model(nodes, {"a": ["n"], "b": [None]}, {"sum": ["m"], "minus": ["n"]}).SerializeToString()


def test_descriptions(ort, chooser):
    def told(arguments):
        return [(a.name, a.type, a.shape) for a in arguments]

    chooser.get_inputs()[0].shape[0] = 5
    assert told(chooser.get_inputs()) == [("x", "tensor(float)", ["batch", 2]), ("c", "tensor(bool)", [])]
    assert str(chooser.get_inputs()[0]) == "NodeArg(name='x', type='tensor(float)', shape=['batch', 2])"
    assert [a.type for a in chooser.get_outputs()] == ["tensor(float)"]  # which the file leaves open
    assert told(chooser.get_overridable_initializers()) == [("gain", "tensor(float)", [])]
    session = ort.InferenceSession(two_outputs())
    assert [a.shape for a in session.get_inputs() + session.get_outputs()] == [["n"], [None], ["m"], ["n"]]
    meta = chooser.get_modelmeta()
    assert meta.custom_metadata_map == {"names": "cat, dög"}
    assert (meta.producer_name, meta.graph_name, meta.version, meta.description) == ("hand", "test", 7, "")


@pytest.mark.parametrize(
    "change, expected",
    [
        ({}, [5, 10]),
        ({"gain": np.array(3, np.float32)}, [10, 20]),
        ({"gain": None}, [5, 10]),
        ({"x": [[1, 2]]}, [5, 10]),
        ({"x": [np.array([1.0, 2.0])]}, [5, 10]),
        ({"x": floats(2, 1, shape=(1, 2))[:, ::-1]}, [5, 10]),
        ({"c": np.array([False])}, [-1, -2]),
    ],
)
def test_feeds(chooser, change, expected):
    results = chooser.run(None, {"x": X, "c": YES} | change)
    assert type(results) is list and results[0].dtype == np.float32 and results[0].flags.writeable
    assert_array_equal(results, [[expected]])


def test_outputs_come_as_named(ort, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(two_outputs())
    session, feed = ort.InferenceSession(path), {"b": floats(10), "a": floats(1)}
    assert_array_equal(session.run([], feed), [[11], [-1]])
    assert_array_equal(session.run(output_names=["minus", "sum"], input_feed=feed), [[-1], [11]])
    assert_array_equal(session.run(("minus",), feed, ort.RunOptions()), [[-1]])
    session.run_async(None, feed, lambda *answer: answer[1].put(answer), answers := queue.Queue())
    results, _, problem = answers.get(timeout=60)
    assert np.array_equal(results, [[11], [-1]]) and problem == ""


def test_errors_of_a_call(ort, errors):
    session, a = ort.InferenceSession(two_outputs()), floats(1, 2)
    for change in {"a": a.astype(float)}, {"a": a[None]}, {"other": a}:
        with pytest.raises(errors.InvalidArgument):
            session.run(None, {"a": a, "b": a} | change)
    with pytest.raises(errors.InvalidArgument, match="Invalid output name:other"):
        session.run(["other"], {"a": a, "b": a})
    with pytest.raises(ValueError, match=r"Required inputs \(\['b'\]\) are missing"):
        session.run(None, {"a": a})
    with pytest.raises(TypeError):
        session.run("sum", {"a": a, "b": a})
    with pytest.raises(errors.Fail, match="Add"):
        session.run(None, {"a": a, "b": floats(1, 2, 3)})
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, {"a": a, "b": a}, options)


def test_errors_of_loading(ort, errors, tmp_path):
    for source, kind in [
        (tmp_path / "absent.onnx", errors.NoSuchFile),
        (b"not a model", errors.InvalidProtobuf),
        (model(node("Unheard", "x"), {"x": [1]}).SerializeToString(), errors.InvalidGraph),
        (7, TypeError),
    ]:
        with pytest.raises(kind):
            ort.InferenceSession(source)
    with pytest.raises(errors.Fail):
        ort.SessionOptions().register_custom_ops_library(str(tmp_path / "absent.so"))


def test_options_and_providers(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.enable_cpu_mem_arena = ort.ExecutionMode.ORT_SEQUENTIAL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 3)
    with pytest.raises(AttributeError):
        options.threads = 2
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("absent")
    providers = [
        "CUDAExecutionProvider",
        ("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"}),
    ]
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not in available"):
        session = ort.InferenceSession(two_outputs(), sess_options=options, providers=providers)
    assert session.get_providers() == list(session.get_provider_options()) == ["CPUExecutionProvider"]
    assert session.get_inputs()[0].shape == [3]
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(ValueError, match="strings or"):
        session.set_providers([3])


def test_names_and_defaults_are_the_real_ones():
    real = pytest.importorskip("onnxruntime")
    assert set(ours.__all__) <= set(dir(real))
    for name in "GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder":
        assert {int(getattr(getattr(real, name), m.name)) == m for m in getattr(ours, name)} == {True}
    for name in "SessionOptions", "RunOptions":
        mine, theirs = getattr(ours, name)(), getattr(real, name)()
        for key in dir(mine):
            if key[0] != "_" and not callable(expected := getattr(theirs, key)):
                assert getattr(mine, key) == getattr(expected, "value", expected), key


def test_a_subclass(ort):
    class Doubler(ort.InferenceSession):
        def run(self, a):
            return super().run(["sum"], {"a": a, "b": a})[0]

    session, value = Doubler(two_outputs()), ort.OrtValue.ortvalue_from_numpy(floats(4))
    assert_array_equal(session.run(value), [8])
    assert_array_equal(session.run_with_ort_values(["minus"], {"a": value, "b": value})[0].numpy(), [-4])


def test_binding(ort):
    session, a, b, total = ort.InferenceSession(two_outputs()), floats(1, 2), floats(10, 20), floats(0, 0)
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(a)
    binding.bind_ortvalue_input("a", value)
    binding.bind_input("b", "cpu", 0, np.float32, b.shape, b.ctypes.data)
    with pytest.raises(RuntimeError, match="At least one output"):
        session.run_with_iobinding(binding)
    binding.bind_output("minus")
    binding.bind_output("sum", "cpu", 0, np.float32, total.shape, total.ctypes.data)
    value.update_inplace(floats(3, 4))
    b[0] = 30
    session.run_with_iobinding(binding)
    assert_array_equal(total, [33, 24])
    assert_array_equal(binding.copy_outputs_to_cpu(), [[-3, -4], [33, 24]])
    first = binding.get_outputs()[0]
    assert (first.shape(), first.data_type(), first.element_type()) == ([2], "tensor(float)", 1)
    assert first.is_tensor() and first.device_name() == "cpu"

    binding.clear_binding_outputs()
    binding.bind_cpu_input("b", floats(1, 1))
    binding.bind_ortvalue_output("sum", kept := ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32))
    session.run_with_iobinding(binding)
    assert_array_equal(kept.numpy(), [4, 5])
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_shape_and_type([3], np.float32))
    for call in (
        lambda: session.run_with_iobinding(binding),
        lambda: binding.bind_cpu_input("other", a),
        lambda: value.update_inplace(floats(1)),
        lambda: ort.OrtValue.ortvalue_from_numpy(a, "cuda"),
    ):
        with pytest.raises(RuntimeError):
            call()


@pytest.mark.parametrize("asked, told, expected", [(0, "", None), (3, "", 3), (3, "2", 2)])
def test_threads_and_precision_reach_the_network(asked, told, expected, monkeypatch):
    monkeypatch.setenv("ARMKERNELS_RUN_THREADS", told)
    monkeypatch.setenv("ARMKERNELS_RUN_PRECISION", "float16")
    session = ours.InferenceSession(two_outputs(), ours.SessionOptions(intra_op_num_threads=asked))
    (network,) = (value for value in vars(session).values() if isinstance(value, _LoadedNetwork))
    assert (network._threads, network._precision) == (expected, "float16")
