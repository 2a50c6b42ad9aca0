"""A traced function keeps its meaning, or raises."""

import copy
import numbers

import numpy as np
import pytest
from calls import FUNCTIONS, KERNELS, in_both_layouts
from compiled import check, function_of, procedure_of
from support import NUMERIC_DTYPES, bits, noise

import armkernels as ak

quick = pytest.mark.quick


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


# `x` is (2, 3, 4), and the constant `w` is (4, 5).
EXPRESSIONS = lines("""
    x + 1, 1 - x, x * x, 2 / x, x / 3, -x, +x, abs(x), x // 0.3, x % 0.7
    x**2, x**3, abs(x) ** 0.5, 2**x, x**-1, np.square(x), np.reciprocal(x)
    x > 0, x <= x[0], x == x, x != 1, ~(x > 0) | (x < 1), (x > 0) * x
    x + w[:, 0], w[:, 0] - x, x * [1, 2, 3, 4], x * np.float64(2), x + np.arange(4), x * np.array(2, "f4")
    x @ w, w.T @ x[0].T, x @ x.swapaxes(1, 2), x @ w[:, 0], x[0, 0] @ x[1, 1], x.dot(w), x @ w.astype(float)
    np.exp(x), np.tanh(x), np.log(abs(x)), np.floor(x), np.arctan2(x, 2), np.add(x, 1, dtype=float)
    np.maximum(x, 0), np.minimum(0.5, x), np.maximum(x, x[0]), np.maximum(x, np.nan), np.fmax(x, np.nan)
    x.clip(-1, 1), np.clip(x, None, 0), np.clip(x, 1, -1), np.clip(x, x[0], 1), np.clip(w[:, 0], x, 9)
    np.clip((x * 9).astype("i1"), 0, 5), np.clip(x, 0, 1, dtype=float), np.clip(x, np.nan, 1)
    x[1], x[-1, 2, -3], x[..., 1::2], x[:, None, 1:], x[::-1, :, ::-2], x[5:], x[:, -9:9]
    x[()], x[0, 0, 0, ...], x.mean(dtype=float), x.std(-1), x.var(ddof=1), np.concatenate(x)
    x[[1, 0]], x[:, [0, 2], [1, 3]], x[np.array([True, False])], x[[]], x.ravel()[x.argmax()], *x
    x.reshape(6, -1), x.T.reshape(-1), x.reshape((4, 6), order="F"), x.ravel("F")
    x.T.flatten(), x[:1].squeeze(), np.broadcast_to(x, (2, 2, 3, 4))
    x.T, x.transpose(1, 0, 2), x.transpose((-1, 0, 1)), np.moveaxis(x, 0, -1), np.rollaxis(x, 2)
    np.expand_dims(x, (0, 2)), np.atleast_2d(x[0, 0]), np.atleast_1d(x.max())
    x.mean(), x.mean(1), x.mean((0, 2), keepdims=True), x.mean(())
    x.sum(), x.sum(-1), x.max(0), x.min((1, 2)), x.prod(2), x.argmax(1), (x > 0).any(0), x.cumsum(1)
    np.add.reduce(x), np.maximum.accumulate(x, 1), np.multiply.outer(x[0, 0], x[1, 1]), np.sum(x, where=x > 0)
    np.concatenate([x, x * 2, x], 1), np.concatenate([x[0].T, w], -1), np.concatenate([x, x > 0])
    np.concatenate([x, x], None), np.concatenate([x[:0], x]), np.hstack([x, x]), np.vstack([x[0, 0], x[1]])
    np.stack([x, -x], -1), np.stack([x.max(), x.min()]), np.stack([x, x], dtype=float), np.dstack([x, x])
    *np.split(x, 2, -1), *np.split(x, [1, 1, 9], 1), *np.array_split(x, 3, axis=2), *np.split(x, [3, 1], 2)
    np.where(x > 0, x, 0.1 * x), np.where(w[:, 0] > 0, 1, x), np.select([x > 1, x < 0], [x, -x])
    np.pad(x, 1), np.pad(x, ((0, 0), (1, 2), (5, 0)), "reflect"), np.pad(x, ((1, 0), (0, 2), (0, 0)), "edge")
    np.pad(x[0], 2, constant_values=7), np.pad(x[0], 1, "wrap"), np.pad(x[0], 1, constant_values=(1, 2))
    np.sort(x), np.roll(x, 1, 2), np.flip(x, 1), np.tile(x, 2), x.repeat(2, 1), np.linalg.norm(x, axis=1)
    np.einsum("abc,cd->dba", x, w), np.take_along_axis(x, x.argsort(), 2), np.median(x, 0), x.round(1)
    np.zeros_like(x), np.ones_like(x, int) + x, np.full_like(x, 3), x.astype(int), x.astype("f2") * 2
    np.average(x, 1, weights=x * x + 1), np.average(w[:, 0], weights=abs(x[0, 0]))
    x.astype(int, order="C"), x.astype(float, "K", "safe"), x.T.astype("f4", order="C").ravel()
    x * len(x) * x.ndim / x.size + x.shape[-1] + x.nbytes / x.itemsize + np.shape(x)[0], copy.deepcopy(x)
""")


@quick
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_numpy(expression):
    check(function_of(expression, w=noise(4, 5), copy=copy), noise(2, 3, 4))


@pytest.mark.parametrize("kernel", [pytest.param(k, marks=pytest.mark.native) for k in KERNELS])
def test_every_kernel_between_other_steps(kernel, best_back_end_only):
    """Its inputs are strided, and its result lies inside a concatenation."""
    for call in in_both_layouts(KERNELS[kernel], (2, 5, 4, 7)):
        if names := data_of(call):

            def between(*arrays, call=call, names=names):
                y = call.but(**{n: x[..., 1:] for n, x in zip(names, arrays, strict=True)}).run()
                return np.concatenate([y[..., :1], y, y], -1)[..., 1:]

            wider = [np.concatenate([call[n][..., :1], call[n]], -1) for n in names]
            check(between, *map(without_nan, wider), bound=1e-4 if "winograd" in kernel else 2e-6)


@pytest.mark.parametrize("function", [name for name in FUNCTIONS if name != "transform-filter"])
def test_every_public_function(function):
    for call in in_both_layouts(FUNCTIONS[function], (2, 5, 4, 7)):
        names = data_of(call)
        traced = ak.compile(lambda call=call, **arrays: call.but(**arrays).run())
        call.check(traced(**{name: call[name] for name in names}))


def data_of(call):
    """The arguments that may be traced. The others are weights."""
    names = ["x", "residual", "a", "b", "frame", "product"]
    names += ["scale", "bias"] * (call.name in ("scale_add", "expand_bias"))
    return [name for name in names if name in call.arrays()]


def without_nan(x):
    return np.clip(np.nan_to_num(x), -9, 9) if x.dtype.kind == "f" else x


NEED_VALUES = lines("""
    x if x.max() > 0 else -x
    x * float(x[0, 0])
    x * int(x.sum())
    x * x.max().item()
    x * round(x.max())
    x * max(x[0, 0], 1)
    x * (1 in x)
    np.asarray(x)
    np.array([x, x])
    np.array(x.tolist())
    np.ascontiguousarray(x)
    x[x > 0]
    x[: x.argmax()]
    x[:: -x.argmax()]
    np.take(w, x.argmax(0))
    np.where(x > 0)
    np.nonzero(x)
    np.unique(x)
    x * np.allclose(x, 0)
    x.reshape(x.argmax(), -1)
    np.repeat(x, x.argmax())
    np.repeat([1, 2, 3], x.argmax(0))
    np.tile([1.0], x.argmax(0))
    np.split(w, x.argmax(0))
    np.pad(x, x.argmax())
    ak.Linear(x)(w)
    ak.conv2d(w[None], x[None, None])
    ak.scale_add(w, activation=("prelu", x[0]))
    ak.winograd.transform_filter(x[None, None], 2)
""")


@pytest.mark.parametrize("expression", NEED_VALUES)
def test_what_needs_values_says_so(expression):
    with pytest.raises(TypeError, match="needs an array's values"):
        ak.compile(function_of(expression, w=noise(3, 3)))(noise(3, 3))


WRITES = lines("""
    y = x * 2; z = y; y += 1; return y, z
    y = x * 2; z = y + 0; y *= y; return y, z
    y = x.copy(); y[0] = 5; y[:, 1:] = x[:, :2]; y[[0, 2], [1, 1]] = -1; return y, x
    y = np.zeros_like(x); y[..., :2] = y[..., :2] + x[..., 1:]; return y
    y = np.empty_like(x); np.tanh(x, out=y); np.clip(y, 0, 0.5, out=y); return y
    y = x * 2; y += np.arange(3.0); return y
    y = np.zeros_like(x); np.add(w, w, out=y); return y
    y = np.zeros_like(x); np.concatenate([w[:1], w[1:]], out=y); return y
    y = np.zeros_like(x); ak.expand_bias(w[0], (3, 3), out=y); return np.concatenate([y, x], 1)
    y = x + 1; ak.scale_add(y, 2, residual=y, out=y); ak.softmax(x, out=x * 1); return y
    y = x.flatten(); y += 1; return x, y
    y = copy.copy(x); y += 1; return x, y
    total = x.sum(); total += x.max(); total *= x.min(); return total
    total = x.sum(); first = total; total += 1; return first, total
    total = np.zeros_like(x.sum()); first = total; total += 1; return first, total
    total = x.sum(); first = total; total += x; return total, first
    k = np.ones(3, "f4"); y = x * k; k += 1; return y * k
    k = np.ones((99, 3, 3), "f4"); y = x * k; k[5, 1] = 7; return y * k
    y = x * 2; z = y.T; y += 1; return z
    y = x * 2; z = y[::-1]; z += 1; return y
    y = x * 2; z = np.flip(y); z += 1; return y
    y = x * 2; z = np.split(y, 3)[0]; z[...] = 1; return y
    y = x.copy(); y[:, :2] *= 3; return y
    y = x.copy(); y[:, 0] = y[:, 1]; y[1:] = y[:-1]; y[0, 0] += 1; return y
    y = x * 2; y[0], y[1] = y[1], y[0]; return y
    y = x * 2; y[1][::2] = 7; y.T[0][1:] -= x[0, 1:]; y[[0, 2]] += 1; return y
    y = x * 2; a, b = y[:2], y[1:]; c = b + 0; a += 1; b *= 2; return a, b, c, y
    y = x * 2; first = y[0, 0]; cell = y[0, 0, ...]; y += 1; return first, cell
    y = x * 2; cell = y[0, 0, ...]; cell += 1; cell += 1; return y, cell
    y = x * 2; z = y[[0, 1]]; z += 1; return y, z
    y = x * 2; z = y[None, :, :, None].squeeze(0); z[0] = 1; return y
    y = x.copy(); y.reshape(-1)[::2] = 0; y[1].ravel()[0] = 5; return y
    y = x * 2; z = y.reshape(-1); z[:4] *= 2; return z
    y = np.zeros_like(x); np.tanh(x[0], out=y[1]); ak.softmax(x[:1], out=y[2:]); return y
    y = x * 2; z = ak.compile(lambda y: y)(y); z += 1; return y, z
    y = x * 2; a, b = ak.compile(lambda y: (y.T, y.T))(y); a += 1; y *= 2; return a, b, y
    z = ak.compile(lambda y: y)(x); z += 1; return x, z
    z = ak.compile(lambda y: w)(x); z += 1; return z + w
""")


@quick
@pytest.mark.parametrize("statements", WRITES)
def test_writes_keep_their_meaning(statements):
    check(procedure_of(statements, w=noise(3, 3), copy=copy), noise(3, 3))


VIEWS = lines("""
    a[1:]
    a[..., ::2]
    a[::-1]
    a[0, ...]
    a[None]
    a.T
    a.reshape(-1)
    a.reshape(1, *a.shape)
    a.ravel()
    a.squeeze()
    np.flip(a)
    a.copy()
    a + 1
""")


def test_random_writes_through_random_views(best_back_end_only):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        views, picks = rng.choice(VIEWS, 5), rng.integers(0, 60, (5, 2))

        def function(x, views=views, picks=picks):
            arrays = [x.copy()]
            for view, (source, target) in zip(views, picks, strict=True):
                a = arrays[source % len(arrays)]
                arrays.append(eval(view) if a.ndim and a.size else a)
                arrays[target % len(arrays)] *= np.float32(2)
            return arrays

        try:
            check(function, noise(4, 3, 2))
        except TypeError as error:
            assert "may share its memory" in str(error)
            refused += 1
    assert refused < 40


REFUSED = lines("""
    x += 1; return x
    x[0] = 0; return x
    y = x[0]; y += 1; return y
    y = x * 2; z = np.diff(y, 0); z += 1; return y
    y = x * 2; z = y.T.ravel("F"); z += 1; return y
    y = x.T * 2; z = y.reshape(-1); z += 1; return y
    y = x * 2; z = y[:, :2].reshape(-1); y += 1; return z
    y = x * 2; ak.compile(lambda y: y.__iadd__(1))(y); return y
    y = x * 2; y[y > 0] = 0; return y
    y = x.astype(int); y += 0.5; return y
    y = x * 2; np.add.at(y, [0, 0], 1); return y
    y = x * 2; np.add(x, 1, out=y, where=x > 0); return y
    y = x * 2; np.nan_to_num(y, copy=False); return y
    y = x * 2; np.clip(x, 0, 1, y); return y
    y = x * 2; np.copyto(y, x); return y
    w.__iadd__(x); return w
    w[0] = x[0]; return w
    w[0, 0] = x[0, 0]; return w
    np.cumsum(x, 0, None, w); return w
    np.add.at(w, [0, 1, 2], x); return w
    ak.softmax(x, out=w); return w
    return x.T.ravel("K")
    return x.T.reshape(-1, order="A")
    return divmod(x, 2)
    return x.astype(int, casting="safe")
    return x.T.astype("f4", "C", copy=False)
""")


@pytest.mark.parametrize("statements", REFUSED)
def test_what_would_change_its_meaning_raises(statements):
    w = noise(3, 3)
    before = w.copy()
    with pytest.raises((TypeError, ValueError)):
        ak.compile(procedure_of(statements, w=w))(noise(3, 3))
    assert np.array_equal(w, before)


def test_a_function_that_writes_in_place_is_named_as_the_cause():
    with pytest.raises(TypeError, match=r"writes into its argument can't be traced \(test_tracing.py"):
        ak.compile(lambda x: np.nan_to_num(x * 2, copy=False))(noise(3))


def test_a_traced_array_is_of_no_use_after_its_call():
    def function(x):
        raise LookupError(x)

    with pytest.raises(LookupError) as raised:
        ak.compile(function)(noise(2))
    (x,) = raised.value.args
    for use in (lambda: x + 1, lambda: ak.compile(lambda y: x + y)(noise(2))):
        with pytest.raises(TypeError, match="outside the call"):
            use()


@pytest.mark.parametrize("result", ["1.5", "'text'", "{x.shape}", "(x, {'y': len})"])
def test_a_function_must_return_arrays(result):
    with pytest.raises(TypeError, match="must return arrays"):
        ak.compile(function_of(result))(noise(2))


@quick
@pytest.mark.parametrize(
    "value", ["x", "x.sum()", "x[0, 0]", "x[0, 0, ...]", "x.max() * 2", "x[:1, :1].squeeze()", "x.argmax()"]
)
def test_a_traced_array_is_of_the_kind_that_numpy_gives(value):
    kinds = "np.ndarray, np.generic, np.floating, numbers.Number, float, list"
    questions = f"[np.isscalar({value}), *[isinstance({value}, kind) for kind in ({kinds})]]"
    check(function_of(f"np.array({questions})", numbers=numbers), noise(2, 2))


def test_a_refusal_that_the_function_catches_still_stands():
    def function(x):
        try:
            return x * float(x.max())
        except TypeError:
            return x

    for refused in function, lambda x: x * hasattr(x, "strides"):
        with pytest.raises(TypeError, match="traced"):
            ak.compile(refused)(noise(2))


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("x + x[:2]", ValueError),
        ("x @ x", ValueError),
        ("x.reshape(5)", ValueError),
        ("x.mean(2)", ValueError),
        ("np.concatenate([x, x.T])", ValueError),
        ("x[3]", IndexError),
        ("ak.expand_bias(x[0], (1, 5))", ValueError),
        ("ak.scale_add(x, x[0] * 1j)", TypeError),
        ("ak.softmax(x > 0)", TypeError),
    ],
)
def test_a_mistake_raises_as_it_does_in_a_plain_call(expression, error):
    for function in (function_of(expression), ak.compile(function_of(expression))):
        with pytest.raises(error):
            function(noise(3, 4))


@quick
@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (2, 0, 3)], ids=str)
def test_empty_arrays_and_single_numbers(shape):
    expression = """x, x * 2 + x, np.maximum(x, 0), 1 / (1 + np.exp(-x)), x.T, x.sum(), x[None],
        x.reshape(-1), np.stack([x, x]), np.clip(x, 0, 1), x > 0, x.astype(int),
        x[..., None] @ np.ones((1, 2), "f4")"""
    check(function_of(expression), noise(*shape))


@pytest.mark.parametrize("dtype", [d for d in NUMERIC_DTYPES if "f4" not in d])
def test_other_dtypes(dtype):
    moves = "x.T, x[1:, ::2], np.concatenate([x, x], 1), np.pad(x, 1), x.T.reshape(-1), ak.transpose(x)"
    x = bits(3, 5, dtype=dtype)
    for actual, expected in zip(ak.compile(function_of(moves))(x), function_of(moves)(x), strict=True):
        assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())
    sums = "x + x, x * 2, x / 3, x.sum(0), x.mean(), x.clip(1, 3), x @ x.T, x * np.float32(2)"
    check(function_of(sums), np.abs(4 * noise(3, 5)).astype(dtype), bound=0)


def test_a_type_that_depends_on_values_is_never_wrapped():
    """NumPy 1 chooses this sum's type by the value of the total."""
    function, x = function_of("x + x.sum()"), np.full(3, 200, np.uint8)
    try:
        assert ak.compile(function)(x).tolist() == [800] * 3
    except TypeError as error:
        assert np.__version__ < "2" and "astype" in str(error)


@pytest.mark.native
def test_a_long_sum_is_accurate_in_whatever_layout_the_compiler_chose():
    conv = ak.Conv2d(np.ones((2, 1, 1, 1)))
    check(lambda x: conv(x).sum((2, 3)), np.full((1, 1, 200, 200), 0.1, np.float32))
