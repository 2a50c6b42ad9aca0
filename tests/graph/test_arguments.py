"""A network takes and returns what its function does."""

from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
from compiled import check, function_of
from support import noise

import armkernels as ak

pytestmark = pytest.mark.quick

State = namedtuple("State", "tail count")


def described(value):
    if isinstance(value, dict):
        return type(value), [(key, described(item)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return type(value), list(map(described, value))
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def test_arguments_and_results_keep_their_nesting():
    a, b = noise(2, 3)
    network = ak.compile(lambda value: value)
    for value in [
        *(a, None, (), {}, (a,), ([], [a]), [a, (b, [None, a])], State(a, 3), State(None, {"b": b})),
        *({"a": a, "b": b}, {"b": b, "a": a}, OrderedDict(a=a), {1: a}, {True: a}),
        *([1], [1.0], [True], [0.0], [-0.0], [np.nan]),
    ]:
        assert described(network(value)) == described(network(value=value)) == described(value)
    assert ak.compile(lambda: np.arange(2))().tolist() == [0, 1]


def test_a_flat_list_of_results_comes_back_as_a_tuple():
    network = ak.compile(lambda x: [x + 1, x.sum()])
    assert described(network(np.float32([1, 2]))) == described((np.float32([2, 3]), np.array(3, "f4")))


def test_a_stream_passes_its_state_in_and_out():
    @ak.compile
    def smooth(chunk, state):
        padded = np.concatenate([np.zeros(1, "f4") if state is None else state["tail"], chunk])
        return padded[1:] + padded[:-1], {"tail": padded[-1:]}

    signal, state, pieces = noise(12), None, []
    for chunk in signal.reshape(4, 3):
        piece, state = smooth(chunk, state)
        pieces.append(piece)
    np.testing.assert_allclose(np.concatenate(pieces), np.convolve(signal, [1, 1])[:-1], atol=1e-6)


def test_a_network_inside_another_takes_nested_arguments():
    inner = ak.compile(lambda pair, gain: {"sum": (pair[0] + pair[1]) * gain})
    check(lambda x: inner([x, np.ones(3, "f4")], gain=2.0)["sum"], noise(3))


@pytest.mark.parametrize(
    ("expression", "dtype", "values"),
    [
        ("x * s", "f4", [2.0, 3, True, 1j, np.float32(2), np.array(2, "f4")]),
        ("x + s", "u1", [10, 11, 0.5, np.uint8(10)]),
        ("x[s]", "f4", [[1, 0], [0, 0, 1], [True, False], 1, None, (None, 0), []]),
        ("x * 2 if s else -x", "f4", [True, False, None, 0, 1]),
        ("x.reshape(s)", "f4", [(2, 1), [1, 2], -1]),
        ("1 / (x * s)", "f4", [0.0, -0.0]),
        ("x * np.isscalar(s) + isinstance(s, np.ndarray)", "f4", [2.0, np.float64(2), np.array(2.0)]),
    ],
)
def test_python_values_stay_as_they_are(expression, dtype, values):
    function, x = eval(f"lambda x, s: {expression}", {"np": np}), np.array([250, 1], dtype)
    network = ak.compile(function)
    for s in values * 2:
        with np.errstate(all="ignore"):
            assert described(network(x, s)) == described(np.asarray(function(x, s)))


def test_a_numpy_scalar_is_data_and_needs_no_new_trace():
    traces = []
    network = ak.compile(lambda x, s: traces.append(1) or x * s)
    assert [network(np.ones(1, "f4"), np.float32(s)).item() for s in range(3)] == [0, 1, 2]
    assert traces == [1]


def test_what_can_not_be_taken_apart_is_refused():
    network, endless = ak.compile(lambda value: value), []
    endless.append(endless)
    with pytest.raises(ValueError, match=r"argument 0.*32 deep"):
        network(endless)
    with pytest.raises(TypeError, match=r"argument 0\['a'\]\[1\] must hold numbers"):
        network({"a": [1, "text"]})
    with pytest.raises(TypeError, match="defaultdict"):
        network(defaultdict(list))


@pytest.mark.parametrize("change", ["s.update(h=s['h'] + 1)", "s.pop('h')", "s['log'].append(1)"])
def test_a_function_may_not_change_its_arguments(change):
    with pytest.raises(TypeError, match="return a new one"):
        ak.compile(eval(f"lambda x, s: ({change}, x)"))(noise(2), {"h": noise(2), "log": []})


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda a: np.ma.masked_less(a, 0), np.matrix])
def test_arrays_with_their_own_arithmetic_are_refused(make):
    x = np.float32([[1, -9999], [2, 3]])
    for argument in make(x), [make(x)]:
        with pytest.raises(TypeError, match=r"argument 0.*own arithmetic"):
            ak.compile(lambda x: x.mean())(argument)
    for expression in "x * w", "x @ w", "np.concatenate([x, w])", "x, w", "x.copy().__setitem__(..., w)":
        with pytest.raises(TypeError, match="own arithmetic"):
            ak.compile(function_of(expression, w=make(x)))(x)


def test_other_subclasses_are_arrays(tmp_path):
    class Tagged(np.ndarray):
        def __array_finalize__(self, _):
            self.tag = 1

    x = noise(3)
    np.save(tmp_path / "x", x)
    for given in x.view(Tagged), np.load(tmp_path / "x.npy", mmap_mode="r"):
        assert described(ak.compile(lambda x, w=given: x + w)(given)) == described(x + x)
