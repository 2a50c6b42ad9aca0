"""Each test runs on `armkernels.compat.litert`, and on LiteRT itself where that is installed.

tests/tflite_models/write_compat_files.py describes the two models.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from armkernels.compat import litert as ours

DENSE, SUM = (Path(__file__).with_name(f"{name}.tflite") for name in ("two_signatures", "running_sum"))
X, WEIGHTS, PRODUCT, Y, Q = range(5)
ROWS = np.float32([[1, 2], [2, 1], [0, -1]])
PRODUCTS = np.float32([[5, -5], [4, 2], [-2, 4]])


@pytest.fixture(params=["armkernels.compat.litert", "ai_edge_litert.interpreter"])
def litert(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def dense(litert):
    interpreter = litert.Interpreter(model_path=str(DENSE), num_threads=2)
    interpreter.allocate_tensors()
    return interpreter


def with_inner_tensors(litert, path):
    """LiteRT needs to be told. armkernels doesn't."""
    plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert.Interpreter(
        model_content=path.read_bytes(),
        experimental_op_resolver_type=plain,
        experimental_preserve_all_tensors=litert is not ours,
    )
    interpreter.allocate_tensors()
    return interpreter


def test_details(dense):
    (x,), (y, q) = dense.get_input_details(), dense.get_output_details()
    assert (x["name"], x["index"], x["dtype"], x["quantization"]) == ("t0", X, np.float32, (0.0, 0))
    assert (x["shape"].dtype, list(x["shape"]), list(x["shape_signature"])) == (np.int32, [1, 2], [-1, 2])
    assert (y["index"], q["index"], q["quantization"]) == (Y, Q, (0.5, -3)) and q["dtype"] is np.int8
    assert list(q["quantization_parameters"]["zero_points"]) == [-3]
    assert dense.num_subgraphs() == 2


@pytest.mark.parametrize("path, number", [(DENSE, 0), (DENSE, 1), (SUM, 0)])
def test_details_are_the_real_ones(path, number):
    real = pytest.importorskip("ai_edge_litert.interpreter")
    mine, theirs = (module.Interpreter(str(path)).get_tensor_details(number) for module in (ours, real))
    assert repr(mine) == repr(theirs[: len(mine)])  # its kernels add tensors of their own


def test_arrays_are_copied_in_and_out(dense):
    dense.set_tensor(X, x := ROWS[:1].copy())
    x[:] = 9
    for _ in range(2):
        dense.invoke()
        assert_array_equal(y := dense.get_tensor(Y), [[5, 0]])
        y[:] = 9
    assert_array_equal(dense.get_tensor(Y), [[5, 0]])
    assert_array_equal(dense.get_tensor(Q), [[7, -3]])
    assert_array_equal(dense.get_tensor(WEIGHTS), [[1, 2], [3, -4]])


def test_tensor_gives_the_memory(dense):
    x, y = dense.tensor(X), dense.tensor(Y)
    dense.set_tensor(X, ROWS[:1])
    dense.invoke()
    x()[0, 1] = -1
    dense.invoke()
    assert_array_equal(y(), [[0, 7]])


def test_resizing(dense):
    for count in 3, 1, 2, 2:
        dense.resize_tensor_input(X, [count, 2], strict=True)
        dense.allocate_tensors()
        assert list(dense.get_output_details()[0]["shape"]) == [count, 2]
        dense.set_tensor(X, ROWS[:count])
        dense.invoke()
        assert_array_equal(dense.get_tensor(Y), PRODUCTS[:count].clip(0))
    with pytest.raises(RuntimeError, match="only allows mutating unknown"):
        dense.resize_tensor_input(X, [1, 4], strict=True)
    dense.resize_tensor_input(X, [5, 2])
    with pytest.raises(RuntimeError, match="not ready"):
        dense.invoke()


def test_an_inner_tensor_is_the_last_calls(litert):
    interpreter = with_inner_tensors(litert, DENSE)
    for i in range(2):
        interpreter.set_tensor(X, ROWS[i : i + 1])
        interpreter.invoke()
        interpreter.set_tensor(X, ROWS[2:])
        assert_array_equal(interpreter.get_tensor(PRODUCT), PRODUCTS[i : i + 1])


def test_variables(litert):
    interpreter, outputs = with_inner_tensors(litert, SUM), []
    interpreter.set_tensor(0, np.float32([[[2]]]))
    for step in range(5):
        interpreter.allocate_tensors()
        interpreter.invoke()
        if step == 1:
            assert interpreter.get_tensor(2).item() == 4
        if step == 2:
            interpreter.reset_all_variables()
        outputs.append(interpreter.get_tensor(3).item())
    assert outputs == [-2, -4, -6, -2, -4]


def test_signatures(litert):
    interpreter = litert.Interpreter(DENSE)
    assert interpreter.get_signature_list() == {
        "dense": {"inputs": ["x"], "outputs": ["q", "y"]},
        "subtract": {"inputs": ["from", "less"], "outputs": ["rest"]},
    }
    assert_array_equal(interpreter.get_signature_runner("dense")(x=ROWS)["y"], PRODUCTS.clip(0))
    subtract = interpreter.get_signature_runner("subtract")
    assert subtract.get_input_details()["less"]["index"] == 1
    for a, b in (ROWS[0], ROWS[1]), (ROWS[:, 0], PRODUCTS[:, 0]), (ROWS, PRODUCTS):  # the file fixes (2,)
        assert_array_equal(subtract(**{"less": b, "from": a})["rest"], a - b)
        assert tuple(subtract.get_output_details()["rest"]["shape"]) == a.shape
    for call in interpreter.get_signature_runner, lambda: interpreter.get_signature_runner("other"), subtract:
        with pytest.raises(ValueError, match=r"(?i)signature"):
            call()


def test_errors(litert, dense, tmp_path):
    fresh = litert.Interpreter(DENSE)
    for call, problem in [
        (
            lambda: dense.set_tensor(X, ROWS[:1].astype(float)),
            "Got value of type FLOAT64 but expected type FLOAT32",
        ),
        (lambda: dense.set_tensor(X, ROWS), "Dimension mismatch"),
        (lambda: dense.get_tensor(99), "Invalid tensor index 99"),
        (lambda: dense.get_tensor(-1), "Invalid tensor index -1"),
        (lambda: fresh.set_tensor(X, ROWS[:1]), "allocate_tensors"),
        (lambda: fresh.get_tensor(Y), "allocate_tensors"),
        (lambda: litert.Interpreter(), "must be specified"),
        (lambda: litert.Interpreter(DENSE, num_threads=0), "num_threads"),
        (lambda: litert.Interpreter(tmp_path / "absent"), "Could not open"),
        (lambda: litert.Interpreter(model_content=b"not a model" * 4), "not a valid Flatbuffer"),
    ]:
        with pytest.raises(ValueError, match=problem):
            call()


@pytest.mark.parametrize("caught", [OSError, ValueError])
def test_a_delegate_raises_what_applications_catch(caught):
    with pytest.raises(caught, match="libedgetpu"):
        ours.load_delegate("libedgetpu.so.1")


def test_every_inner_tensor_at_once():
    interpreter = ours.Interpreter(DENSE, experimental_preserve_all_tensors=True)
    interpreter.get_signature_runner("dense")(x=ROWS)
    assert [interpreter.get_tensor(i).sum() for i in range(5)] == [5, 2, 8, 15, 12]
