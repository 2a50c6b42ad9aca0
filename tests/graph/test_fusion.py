"""Each rewrite happens where it is right for all values, and nowhere else."""

import numpy as np
import pytest
from calls import filters
from compiled import check, function_of, operations, procedure_of
from support import EMULATED, noise

import armkernels as ak
from armkernels._ops import activate

quick, native = pytest.mark.quick, pytest.mark.native

ODD = np.float32([np.nan, np.inf, -np.inf, 0, -0.0])


def names():
    """For NHWC images of 8 channels."""

    def conv(*shape, layer=ak.Conv2d, **options):
        return layer(filters(*shape), noise(8), layout="NHWC", **options)

    return {
        "conv": conv(8, 8, 3, 3, padding=1, algorithm="direct"),
        "valid": conv(8, 8, 3, 3, algorithm="direct"),
        "point": conv(8, 8, 1, 1),
        "depthwise": conv(8, 1, 3, 3, padding=1, groups=8),
        "back": conv(8, 8, 1, 1, layer=ak.ConvTranspose2d),
        "linear": ak.Linear(filters(8, 8), noise(8)),
        "k": noise(8),
        "signs": np.float32([2, -1, 0, 0.5, -3, 0, 1, -0.25]),
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "erf": lambda x: activate(x, "erf"),
    }


def images(odd=False):
    x = 2 * noise(1, 9, 7, 8)
    if odd:
        x[0, ::2, 0, 3] = ODD
    return x


TAILS = [
    "y * k + k",
    "(y - k) / k * signs",
    "relu(y * signs + k)",
    "relu(y) * signs + k",
    "relu(y + x)",
    "x + relu(y)",
    "relu(relu(y * k) + x)",
    "np.minimum(relu(y), 6)",
    "np.clip(np.clip(y, 1, 2), -1, 0)",
    "np.tanh(y) * 2 + 1 + x",
    "y * sigmoid(y)",
    "y * np.clip(y + 3, 0, 6) / 6",
    "ak.scale_add(y, k, k, residual=x, activation=('prelu', signs), layout='NHWC')",
]


@pytest.mark.parametrize(
    "layer",
    [
        pytest.param("conv", marks=quick),
        *(pytest.param(name, marks=native) for name in ("point", "depthwise", "back", "linear")),
    ],
)
def test_pointwise_work_joins_the_layer_before_it(layer):
    for tail in TAILS:
        function = procedure_of(f"y = {layer}(x); return {tail}", **names())
        assert len(check(function, images())) == 1, tail


@pytest.mark.parametrize(
    ("expression", "operation"),
    [
        ("sigmoid(x)", "sigmoid"),
        ("x * sigmoid(x)", "silu"),
        ("x / (1 + np.exp(-x))", "silu"),
        ("x * np.clip(x + 3, 0, 6) / 6", "hardswish"),
        ("x * np.clip(x / 6 + 0.5, 0, 1)", "hardswish"),
        ("x * 0.5 * (1 + erf(x / 2**0.5))", "gelu"),
        ("0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))", "gelu_tanh"),
        ("(x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)", "normalise"),
        ("(x - x.mean(1, keepdims=True)) / (x.var(1, keepdims=True) + 1e-5) ** 0.5", "normalise"),
        ("(e := np.exp(x - x.max(2, keepdims=True))) / e.sum(2, keepdims=True)", "softmax"),
        ("(x * k + 1) * 2 - k", "multiply_add"),
        ("relu(x * x[:, :1] + x)", "multiply_add"),
        ("valid(np.pad(x, ((0, 0), (1, 2), (0, 1), (0, 0))))", "conv2d"),
        ("valid(ak.pad2d(x, 1, mode='reflect', layout='NHWC'))", "conv2d"),
        ("conv(x * signs)", "conv2d"),
        ("conv(x.transpose(0, 3, 1, 2).transpose(0, 2, 3, 1))", "conv2d"),
    ],
)
@pytest.mark.parametrize("odd", [pytest.param(False, marks=native), pytest.param(True, marks=quick)])
def test_a_spelling_is_one_step(expression, operation, odd):
    function, x = function_of(expression, **names()), images(odd)
    if operation in ("silu", "hardswish", "gelu", "gelu_tanh"):  # these have a limit where NumPy has -inf * 0
        assert ak.compile(function)(np.float32([-np.inf])) == 0
        x[x == -np.inf] = -1e30
    assert operations(check(function, x)) == [operation]


@pytest.mark.parametrize(
    "expression",
    [
        "point(x) * 0, point(x) * signs, relu(point(x)) * -1, relu(point(x) * -1), x * 0 + 1, x - x, x / x",
        "point(x) * np.inf, point(x) + np.inf, point(x) * np.nan, point(x) / 0, point(x) / signs",
        "point(x * np.inf), point(x * 0), conv(x + 1), conv(x * signs + k)",
        "(point(x) + x) * signs, (relu(point(x)) + x) * signs, relu(relu(point(x)) + x) + 1",
        "np.maximum(point(x), np.nan), np.minimum(relu(point(x)), -1), relu(np.tanh(point(x)) - 0.5)",
        "conv(ak.pad2d(x, 1, mode='edge', layout='NHWC')), valid(ak.pad2d(x, 1, value=1, layout='NHWC'))",
        "ak.max_pool2d(ak.pad2d(-abs(x), 1, layout='NHWC'), 3, layout='NHWC')",
        "point(x) + x[:, :1], point(x) * x[0, :, :, :1], point(x[:, :1]) + x, point(x) * k[:7, None]",
        "x * np.float32(1e30) * np.float32(1e30) * np.float32(1e-30)",
        "x * np.float32(1e-30) * np.float32(1e-30)",
        "x * sigmoid(0 * x), x * sigmoid(x + 1), x * sigmoid(x[:, :1]), x * (sigmoid(x) + 1)",
        "x * sigmoid(x * np.float32(3e38)), x * sigmoid(x * np.float32(1e-37))",
        "x * np.clip(x + 3, 0, 5), x * np.clip(x + 2, 0, 6)",
        "x * np.clip(3 - x, 0, 6), x * np.clip(x + 3, 1, 6)",
        "1 / (2 + np.exp(-x)), 1 / (1 - np.exp(-x)), 1 / (0 * np.exp(x) + 0), k / (1 + np.exp(3 * x + 1))",
        "np.log(sigmoid(x * 10))",
        "(e := np.exp(np.clip(x, 0, 0.6) + 88)) / (1 + e)",
        "(np.clip(x, 10.1, 10.101) - np.float32(10.1)) * 1e6",
        "(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(2, keepdims=True)",
        "(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True, initial=1)",
        "(x - x.mean(1, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1)",
        "(x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) - 99)",
    ],
)
def test_a_rewrite_that_is_right_for_most_values_only_is_not_applied(expression):
    for odd in (True,) if EMULATED else (False, True):
        check(function_of(expression, **names()), images(odd))


def test_a_gate_may_be_stretched_or_mirrored():
    expression = "x * sigmoid(1.702 * x), x * sigmoid(-x), -3 * x * (erf(-x) + 1), x * np.clip(x + 1, 0, 2)"
    assert "numpy" not in [step.algorithm for step in check(function_of(expression, **names()), images())]


def doubled(x):
    return ak.conv2d(x, [[[[2]]]])


def relu(x):
    return np.maximum(x, 0)


@quick
@pytest.mark.parametrize(
    ("statements", "row", "expected"),
    [
        ("return c, relu(c)", [-1, 2], [[-2, 4], [0, 4]]),
        ("return c + relu(c),", [-1, 2], [[-2, 8]]),
        ("return c + relu(c.reshape(2)),", [-1, 2], [[-2, 8]]),
        ("return c + c, c * 3", [-1, 2], [[-4, 8], [-6, 12]]),
        ("return relu(c.T.T), c.T", [-1, 2], [[0, 4], [-2, 4]]),
        ("return c + ak.global_avg_pool2d(x),", [1, 3], [[4, 8]]),
    ],
)
def test_a_value_with_other_readers_stays_as_it_is(statements, row, expected):
    network = ak.compile(procedure_of(f"c = doubled(x); {statements}", doubled=doubled, relu=relu))
    assert [y.ravel().tolist() for y in network(np.float32([[[row]]]))] == expected


def test_folding_into_shared_weights_leaves_their_other_users_alone():
    given = names()
    x = images()
    before = given["conv"](x)
    check(function_of("conv(x) * k + k, conv(x), conv(x * k)", **given), x)
    assert np.array_equal(given["conv"](x), before)


@quick
def test_channels_are_split_and_joined_in_place(layout):
    axis, conv = (
        layout.index("C"),
        ak.Conv2d(filters(8, 8, 3, 3), padding=1, layout=layout, algorithm="direct"),
    )
    widen, narrow = (ak.Conv2d(filters(*shape, 1, 1), layout=layout) for shape in [(16, 7), (7, 24)])

    def block(x):
        a, b = np.split(widen(x), 2, axis)
        return narrow(np.concatenate([conv(a), relu(conv(b)) + b, conv(a) * 2], axis))

    assert operations(check(block, noise(1, 7, 7, 7))) == ["conv2d"] * 5


@pytest.mark.parametrize(
    ("parts", "copies"),
    [
        ("a, b, conv(b)", 0),
        ("conv(b), a[:, :2], a[:, 2:], b", 0),
        ("b, a", 2),
        ("a[:, ::2], b", 2),
        ("a, a", 2),
    ],
)
def test_halves_that_are_joined_again_stay_in_place(parts, copies):
    widen, conv = ak.Conv2d(noise(12, 7, 1, 1)), ak.Conv2d(noise(6, 6, 1, 1))
    join = f"a, b = np.split(widen(x), 2, 1); return ak.max_pool2d(np.concatenate([{parts}], 1), 2)"
    steps = check(procedure_of(join, widen=widen, conv=conv), noise(1, 7, 4, 4))
    assert operations(steps).count("concatenate") == copies


def test_a_squeeze_excite_gate_needs_no_numpy():
    expression = "(y := conv(x)) * sigmoid(point(relu(point(y.mean((1, 2), keepdims=True)))))"
    steps = check(function_of(expression, **names()), images())
    assert operations(steps) == ["conv2d", "mean", "conv2d", "conv2d", "multiply"]


@pytest.mark.parametrize(
    ("move", "channels"),
    [
        ("x.reshape(2, 2, 6, 5, 7).swapaxes(1, 2).reshape(2, 12, 5, 7)", 12),  # a channel shuffle
        (
            "x.reshape(2, 2, 2, 3, 5, 7).transpose(0, 3, 4, 1, 5, 2).reshape(2, 3, 10, 14)",
            3,
        ),  # depth to space
        ("x.reshape(2, 3, 2, 2, 5, 7).transpose(0, 1, 4, 2, 5, 3).reshape(2, 3, 10, 14)", 3),  # as in PyTorch
    ],
)
def test_a_shuffle_is_one_move(move, channels):
    first, last = ak.Conv2d(filters(12, 4, 2, 2)), ak.Conv2d(filters(4, channels, 2, 2))
    steps = check(lambda x: last(function_of(move)(first(x))), noise(2, 4, 6, 8))
    assert operations(steps) == ["conv2d", "reshape", "conv2d"]
    assert steps[1].algorithm in ("copy", "transpose")


@pytest.mark.parametrize(
    ("parts", "moved"),
    [
        ("up(a), x", True),
        ("x, up(a)", True),
        ("up(a), x[..., :5], -x[..., 5:]", True),
        ("x[..., :5], up(a), x[..., 5:]", False),
        ("up(a, mode='bilinear'), x", False),
    ],
)
@pytest.mark.parametrize("odd", [False, True])
def test_a_pyramid_mixes_channels_before_it_enlarges_them(parts, moved, odd):
    mix = ak.Conv2d(filters(12, 32, 1, 1), noise(12), activation="silu", layout="NHWC")
    deeper = ak.Conv2d(filters(24, 8, 1, 1), stride=2, layout="NHWC")
    function = procedure_of(
        f"a = deeper(x); return mix(np.concatenate([{parts}], 3))",
        mix=mix,
        deeper=deeper,
        up=lambda a, **options: ak.resize2d(a, (9, 7), layout="NHWC", **options),
    )
    (resize,) = (step for step in check(function, images(odd)) if step.operation == "resize2d")
    assert resize.output_shape == (1, 9, 7, 12 if moved else 24)


def test_a_detectors_heads_are_transposed_as_they_are_joined():
    heads = [ak.Conv2d(filters(12, 8, 1, 1), stride=stride) for stride in (1, 2)]

    def scores(x):
        return np.tanh(np.concatenate([head(x).reshape(1, 12, -1) for head in heads], 2))

    assert operations(check(scores, noise(1, 8, 6, 6)))[2:] == ["concatenate", "concatenate", "tanh"]


@pytest.mark.parametrize("part", ["y", "y.reshape(1, 7, 9, 8)", "y[:, ::-1]"])
def test_an_activation_of_a_concatenation_spoils_no_part_that_is_read_later(part):
    statements = f"y = point(x); z = {part}; return np.tanh(np.concatenate([z, z[:]], 3)), conv(y)"
    check(procedure_of(statements, **names()), images())
