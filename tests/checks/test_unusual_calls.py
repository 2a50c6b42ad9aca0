"""Valid calls of kinds that networks seldom make, and arguments as other libraries hand them over."""

import copy
import enum
import pickle

import numpy as np
import pytest
import reference

import armkernels as ak


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("hop", [320, 512])
@pytest.mark.parametrize("tall", [False, True])
def test_a_short_time_fourier_transform(hop, tall):
    signal, basis = random(100_000), random(6, 1024)
    expected = basis.astype(float) @ np.lib.stride_tricks.sliding_window_view(signal, 1024)[::hop].T
    plane, stride = ((-1, 1), (hop, 1)) if tall else ((1, -1), (1, hop))
    result = ak.conv2d(
        signal.reshape(1, *plane), np.stack([row.reshape(1, *plane) for row in basis]), stride=stride
    )
    np.testing.assert_allclose(result.reshape(6, -1), expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("weight", "arguments"),
    [
        ((1024, 1, 31, 31), {"groups": 1024}),
        ((1024, 1, 31, 31), {"groups": 1024, "dilation": 4}),
        ((256, 4, 31, 31), {"groups": 64, "dilation": 4}),
        ((64, 1, 32, 32), {"stride": 32}),
    ],
    ids=str,
)
def test_large_kernels_take_little_scratch(set_threads, layout, weight, arguments):
    set_threads(1)
    conv = ak.Conv2d(np.ones(weight, np.float32), padding="same", layout=layout, **arguments)
    channels = weight[1] * arguments.get("groups", 1)
    shape = (channels, 640, 640) if layout == "NCHW" else (640, 640, channels)
    assert conv.plan(shape).scratch_bytes < 4 << 20


def test_a_batch_of_single_pixels():
    x, weight = random(37, 20, 1, 1), random(9, 20, 1, 1)
    np.testing.assert_allclose(ak.conv2d(x, weight), reference.conv2d(x, weight), atol=1e-5)


class Name(str, enum.Enum):  # unlike a StrEnum's, its str() is not its value
    NHWC, SAME, RELU, CLIP, REFLECT, BILINEAR = "NHWC", "same", "relu", "clip", "reflect", "bilinear"


def test_names_may_be_members_of_an_enum():
    x, weight = random(1, 6, 8, 4), random(2, 4, 3, 3)
    for member, plain in (Name.RELU, "relu"), ((Name.CLIP, 0, 1), ("clip", 0, 1)):
        conv = ak.Conv2d(
            weight, padding=Name.SAME, padding_mode=Name.REFLECT, activation=member, layout=Name.NHWC
        )
        expected = ak.conv2d(
            x, weight, padding="same", padding_mode="reflect", activation=plain, layout="NHWC"
        )
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(conv))(x), expected)
    np.testing.assert_array_equal(ak.resize2d(x, 9, mode=Name.BILINEAR), ak.resize2d(x, 9, mode="bilinear"))


def test_an_object_that_refuses_to_be_an_array_is_named():
    class Tensor:
        def __array__(self, *_, **__):
            raise RuntimeError("requires grad")

    with pytest.raises(TypeError, match=r"weight.*requires grad"):
        ak.Conv2d(Tensor())


def test_a_subclass_is_copied_whole():
    class Blur(ak.Conv2d):
        def __init__(self, size):
            super().__init__(np.ones((1, 1, size, size)))
            self.size = size

    blur, x = copy.deepcopy(Blur(2)), random(1, 4, 4)
    assert blur.size == 2
    np.testing.assert_array_equal(blur(x), Blur(2)(x))


def test_nan_stays_put_along_an_axis_that_is_not_resized():
    x = np.array([[[0, 0], [np.nan, np.nan], [0, 0]]], np.float32)
    assert np.isnan(ak.resize2d(x, (3, 4), mode="bilinear")[0]).all(1).tolist() == [False, True, False]


@pytest.mark.parametrize("shape", [(1, 2, 2**30, 2**31 - 1), (2**31 - 1, 2, 2**31 - 1, 2**31 - 1)], ids=str)
def test_a_plan_for_an_impossible_shape_is_refused(shape):
    with pytest.raises(ValueError, match="must each fit"):
        ak.Conv2d(np.ones((2, 2, 1, 1))).plan(shape)


def test_tiny_weights_raise_no_floating_point_error():
    with np.errstate(all="raise"):
        result = ak.conv2d(random(1, 8, 8), np.full((1, 1, 3, 3), 2e-38, np.float32), algorithm="winograd4")
    assert np.abs(result).max() < 1e-30


def test_out_may_not_overlap_a_strided_scale():
    out = random(1, 3, 4, 4)
    with pytest.raises(ValueError, match="scale"):
        ak.scale_add(out.copy(), out[0, :, 0, 0], out=out)


def test_a_pad_value_too_large_for_the_dtype_is_refused():
    with pytest.raises(ValueError, match="value"):
        ak.pad2d(random(2, 2), 1, value=np.finfo(np.longdouble).max)


def test_a_palette_image_is_not_taken_for_grey():
    class Picture:
        mode = "P"

        def getbands(self):
            return (self.mode,)

        def __array__(self, *_, **__):
            return np.zeros((2, 2), np.uint8)

    with pytest.raises(ValueError, match=r"frame.*convert"):
        ak.from_image(Picture())
    Picture.mode = "L"
    assert ak.from_image(Picture()).shape == (1, 1, 2, 2)


def test_habits_from_pytorch_get_a_hint():
    with pytest.raises(TypeError, match="None for no bias"):
        ak.Conv2d(random(2, 2, 1, 1), bias=False)
    ones = np.ones(3)
    with pytest.raises(ValueError, match="axis=1"):
        ak.fold_batch_norm(random(2, 3, 2, 2), mean=ones, var=ones, gamma=ones, beta=ones)
    x = random(1, 2, 2)
    np.testing.assert_array_equal(ak.resize2d(x, 3, align_corners=None), ak.resize2d(x, 3))
