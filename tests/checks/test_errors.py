"""Bad arguments are refused by name, before anything is written."""

import numpy as np
import pytest
from calls import FUNCTIONS, conv, conv_transpose, on_image
from support import assert_same_bits, bits, noise

import armkernels as ak

SHAPE = (2, 4, 6, 7)
LIMIT = 2**20  # of padding, stride, dilation and kernel size
ABSURD = [LIMIT + 1, 10**9, 2**31, 2**32 + 1, 2**63, 2**64]
EITHER = (TypeError, ValueError)

BAD_SIZES = {ValueError: [0, -1, (1, 0), *ABSURD], TypeError: [1.5, (1, 2.0)], EITHER: ["2", (1, 1, 1), ()]}
BAD_PADDING = {
    ValueError: [-1, (0, -1), ((0, 0), (-1, 0)), *ABSURD],
    TypeError: [0.5],
    EITHER: ["full", None, (1, 1, 1), ((1, 1, 1), (1, 1))],
}
BAD_ACTIVATIONS = {
    ValueError: ["mish", "ReLU", ("clip", 2, 1), ("clip", np.nan, 1), ("prelu", [1] * 99)],
    EITHER: [3, np.tanh, (), "leaky_relu", ("relu", 1), ("leaky_relu", "a"), ("clip", 0), ("prelu", None)],
}
BAD_VECTORS = {
    ValueError: [[1, 2, 3], noise(99), noise(3, 3)],
    EITHER: ["a", [[1], [2, 3]], np.ones(4, complex)],
}
BAD_IMAGES = {ValueError: [noise(), noise(7), noise(1, *SHAPE)], EITHER: [None, "x", [[1.0], [2.0, 3.0]]]}
BAD_LAYOUTS = {ValueError: ["nchw", "CHW"], EITHER: [None, ["NCHW"]]}
IMAGE = {"x": BAD_IMAGES, "layout": BAD_LAYOUTS}
POOL = {**IMAGE, "kernel_size": BAD_SIZES, "stride": BAD_SIZES, "padding": BAD_PADDING}
CONV = {
    "x": {**BAD_IMAGES, ValueError: [noise(6, 7), noise(1, *SHAPE), noise(2, 5, 6, 7)]},
    "layout": BAD_LAYOUTS,
    "weight": {ValueError: [noise(4, 4, 3), noise(4, 4, 0, 3)], TypeError: [np.ones((6, 4, 3, 3), complex)]},
    "bias": BAD_VECTORS,
    "residual": {ValueError: [noise(6), noise(2, 6, 1, 1)]},
    "stride": BAD_SIZES,
    "dilation": BAD_SIZES,
    "padding": BAD_PADDING,
    "groups": {ValueError: [0, -1, 5, 2**64], TypeError: [1.0, None]},
    "activation": BAD_ACTIVATIONS,
}
VARIANT = {
    "tile": {ValueError: [0, 3, 8, 2**64], EITHER: [4.0, None]},
    "kernel_size": {ValueError: [1, 4, 7]},
}

# function in the catalogue: {argument: {exception: values}}
BAD_ARGUMENTS = {
    "direct": {
        **CONV,
        "padding_mode": {ValueError: ["zeros", "wrap"], EITHER: [None]},
        "algorithm": {ValueError: ["winograd", "winograd3", "fft"], EITHER: [None, 4]},
    },
    "transposed": {
        **CONV,
        "stride": {**BAD_SIZES, ValueError: [0, -1, 257, *ABSURD]},
        "padding": {**BAD_PADDING, EITHER: ["same", 50]},
        "output_padding": {ValueError: [-1, 2, (0, 2), 2**64], TypeError: [0.5]},
    },
    "linear": {
        "x": {ValueError: [noise(), noise(2, 8)]},
        "weight": {ValueError: [noise(7), noise(6, 7, 1)]},
        "bias": BAD_VECTORS,
        "activation": BAD_ACTIVATIONS,
    },
    "matmul": {"a": {ValueError: [noise(), noise(42, 5)]}, "b": {ValueError: [noise(5, 7), noise(3, 4, 7)]}},
    "transform-input": {**IMAGE, **VARIANT, "padding": BAD_PADDING},
    "transform-filter": {
        "tile": VARIANT["tile"],
        "weight": {ValueError: [noise(7, 4, 3), noise(7, 4, 3, 5)]},
    },
    "transform-output": {
        **VARIANT,
        "product": {ValueError: [noise(36, 4), noise(2, 16, 4, 4), noise(2, 36, 3, 4)]},
        "output_size": {ValueError: [-1, (6, -7)], TypeError: [6.0]},
        "bias": BAD_VECTORS,
        "activation": BAD_ACTIVATIONS,
        "layout": BAD_LAYOUTS,
    },
    "transpose": {
        "x": {TypeError: [np.zeros(SHAPE, object), np.zeros(SHAPE, "U1"), np.zeros(SHAPE, "f4,O")]},
        "axes": {
            ValueError: [
                (0, 0, 2, 3),
                (0, -4, 2, 3),
                (0, 1, 2),
                (0, 1, 2, 4),
                (0, 1, 2, -5),
                (0, 1, 2, 2**64),
            ],
            TypeError: [(0, 1, 2, 3.0)],
        },
    },
    "pad-constant": {
        "x": {ValueError: [noise(), noise(7)], TypeError: [np.zeros(SHAPE, object)]},
        "padding": {**BAD_PADDING, EITHER: ["same", None]},
        "mode": {ValueError: ["wrap", "symmetric"]},
        "value": {EITHER: [None, [1, 2]]},
        "layout": BAD_LAYOUTS,
    },
    "scale-add": {
        **IMAGE,
        "scale": {
            **BAD_VECTORS,
            ValueError: [noise(3), noise(7), noise(3, 4), noise(2, 1, 1, 4), noise(*SHAPE)],
        },
        "bias": BAD_VECTORS,
        "residual": {ValueError: [noise(7), noise(2, 4, 7, 6)]},
        "activation": BAD_ACTIVATIONS,
    },
    "expand-bias": {
        "bias": BAD_VECTORS,
        "shape": {ValueError: [(2, 4, -1)], TypeError: [(2, 4.0), None]},
        "axis": {ValueError: [4, -5, 2**64], TypeError: [1.0]},
    },
    "from-image-3": {
        "frame": {ValueError: [bits(7), bits(6, 7, 2), bits(6, 7, 5), bits(2, 3, 6, 7), bits(1, 2, 6, 7, 3)]},
        "mean": {ValueError: [[1, 2], [1, 2, 3, 4]], EITHER: ["a", None]},
        "std": {ValueError: [0, [1, 0, 1], [1, 2]]},
        "scale": {EITHER: ["a", None, [1, 2]]},
        "layout": BAD_LAYOUTS,
    },
    "max-pool": {**POOL, "padding": {**BAD_PADDING, ValueError: [-1, 3, ((0, 0), (0, 3)), *ABSURD]}},
    "avg-pool": {**POOL, "x": {ValueError: [noise(7), noise(2, 4, 0, 7)]}},
    "global-avg-pool": IMAGE,
    "bilinear": {
        **IMAGE,
        "size": {ValueError: [0, -1, (4, 0)], TypeError: [2.0, None], EITHER: [(1, 2, 3)]},
        "mode": {ValueError: ["bicubic", "linear"]},
    },
}


@pytest.mark.parametrize(("function", "argument"), [(f, a) for f in BAD_ARGUMENTS for a in BAD_ARGUMENTS[f]])
def test_a_bad_argument_is_named_and_out_is_left_alone(function, argument):
    call = FUNCTIONS[function]("NCHW", SHAPE)
    out = noise(*call.run().shape)
    before = out.copy()
    for exception, values in BAD_ARGUMENTS[function][argument].items():
        for value in values:
            bad = call.but(**{argument: value}, out=out)
            with pytest.raises(exception, match=rf"\b{argument}\b"):
                bad.run()
                pytest.fail(f"{bad} was accepted")
    assert_same_bits(out, before)


@pytest.mark.parametrize("function", ["direct", "transposed", "pad-constant", "max-pool", "transform-input"])
def test_four_flat_numbers_show_the_nested_form(function):
    with pytest.raises(ValueError, match=r"\(\(top, bottom\), \(left, right\)\)"):
        FUNCTIONS[function]("NCHW", SHAPE).but(padding=(1, 1, 1, 1)).run()


def test_a_message_says_what_came_and_what_was_expected():
    with pytest.raises(ValueError, match=r"(?s)bias(?=.*\b13\b)(?=.*\b17\b)"):
        ak.Conv2d(noise(17, 1, 1, 1), noise(13))
    with pytest.raises(ValueError, match=r"(?s)layout(?=.*CHWN)(?=.*NCHW)(?=.*NHWC)"):
        ak.Conv2d(noise(17, 1, 1, 1), layout="CHWN")


def test_nearest_has_no_corners_to_align():
    with pytest.raises(ValueError, match="align_corners"):
        ak.resize2d(noise(*SHAPE), 3, align_corners=True)


@pytest.mark.parametrize("name", ["kernel_size", "stride", "dilation", "padding"])
def test_the_shape_helpers_check_their_arguments(name):
    for exception, values in (BAD_PADDING if name == "padding" else BAD_SIZES).items():
        for value in values:
            with pytest.raises(exception, match=name):
                ak.conv_output_size(9, **{"kernel_size": 3, name: value})
            with pytest.raises(exception, match=name):
                ak.needs_im2col(**{"kernel_size": 3, name: value})


@pytest.mark.parametrize("shape", [(4, 4), (1, 3, 4, 4), (1, 2, -4, 4), (1, 2, 4.0, 4), None], ids=str)
def test_plan_checks_its_shape(shape):
    with pytest.raises(EITHER, match=r"\bx(_shape)?\b"):
        ak.Conv2d(noise(2, 2, 1, 1), padding=3).plan(shape)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, [1, 1, 1]) for name in ("bias", "mean", "var", "gamma", "beta")),
        ("var", [1, -1]),
        ("eps", "a"),
        ("axis", 4),
    ],
)
def test_fold_batch_norm_checks_its_arguments(name, value):
    good = {key: [1, 1] for key in ("bias", "mean", "var", "gamma", "beta")}
    with pytest.raises(EITHER, match=name):
        ak.fold_batch_norm(noise(2, 2, 1, 1), **{**good, name: value})


@pytest.mark.parametrize("size", [(0, 3), (3, 0)], ids=str)
def test_an_empty_image_cannot_be_resized_or_extended(layout, size):
    shape = (1, 2, *size)
    for call in [
        on_image("resize2d", layout, shape, size=2),
        on_image("resize2d", layout, shape, size=2, mode="bilinear"),
        conv(layout, shape, 2, 3, padding=2, padding_mode="edge"),
        conv(layout, shape, 2, 3, padding=2, padding_mode="reflect"),
    ]:
        with pytest.raises(ValueError, match=r"\bx\b"):
            call.run()


def test_an_impossible_output_is_refused(layout):
    shape = (64, 64, 1, 1)  # each output below is of at least 2**54 bytes
    for call in [
        conv(layout, shape, 64, 1, padding=LIMIT),
        conv_transpose(layout, shape, 64, 2, dilation=LIMIT - 1),
        on_image("pad2d", layout, shape, padding=LIMIT),
        on_image("transform_input", layout, shape, tile=2, kernel_size=3, padding=LIMIT),
        *(on_image("resize2d", layout, shape, size=size) for size in (2**21, 2**31, 2**32, 2**64)),
        *(FUNCTIONS["expand-bias"]("NCHW", SHAPE).but(shape=(n, 4, n)) for n in (2**30, 2**32, 2**64)),
    ]:
        with pytest.raises((ValueError, MemoryError)):
            call.run()


def test_arguments_at_the_limits_work(layout):
    for groups in (1, 4):
        conv(layout, SHAPE, 4, 3, stride=LIMIT, padding=LIMIT, groups=groups, padding_mode="reflect").check()
        conv(layout, SHAPE, 4, 3, dilation=LIMIT // 2 - 1, padding="same", groups=groups).check()
    conv_transpose(layout, (1, 2, 2, 2), 1, 2, stride=(256, 3)).check()
    on_image("max_pool2d", layout, SHAPE, kernel_size=2, stride=LIMIT).check()
    call = on_image("max_pool2d", layout, SHAPE, kernel_size=SHAPE[2:])
    assert_same_bits(call.but(kernel_size=LIMIT, padding="same").run(), call.check())
