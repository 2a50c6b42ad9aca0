"""The rules for arrays, types and `out` that every function follows."""

import numpy as np
import pytest
from calls import FUNCTIONS, KERNELS, in_both_layouts
from support import assert_same_bits, noise

SHAPE = (2, 5, 4, 7)
DATA = ("x", "residual", "product", "a", "b", "frame")  # what must come in the right dtype
MOVERS = ("transpose", "pad2d")
WITHOUT_IMAGES = ("linear", "matmul", "transform-filter", "transpose", "expand-bias", "from-image-3")


@pytest.fixture(params=list(FUNCTIONS))
def calls(request):
    return in_both_layouts(FUNCTIONS[request.param], SHAPE)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


class Tensor:
    """Stands for another library's CPU tensor."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array if dtype is None else self.array.astype(dtype)


class Subclass(np.ndarray):
    pass


def test_any_array_is_as_good_as_its_contiguous_copy(calls):
    for call in calls:
        expected = call.check()
        for disguise in [
            np.asfortranarray,
            lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
            lambda a: a[..., ::-1].copy()[..., ::-1],
            lambda a: a[::-1].copy()[::-1],
            lambda a: a.view(Subclass),
            read_only,
            memoryview,
            Tensor,
        ]:
            assert_same_bits(call.check(call.map_arrays(disguise).run(), expected), expected)


def test_broadcast_arrays(calls):
    for call in calls:
        call.map_arrays(lambda a: np.broadcast_to(a[:1], a.shape)).check()
        call.map_arrays(lambda a: np.broadcast_to(a[..., :1], a.shape)).check()


def test_memory_mapped_arrays(calls, tmp_path):
    call = calls[0]
    for name, array in call.arrays().items():
        np.save(tmp_path / name, array)
    call.check(call.but(**{k: np.load(tmp_path / f"{k}.npy", mmap_mode="r") for k in call.arrays()}).run())


def test_lists_and_parameters_of_any_real_dtype_are_converted(calls):
    call = calls[0]
    lists = {k: v.tolist() for k, v in call.arrays().items() if k != "frame" and call.name not in MOVERS}
    assert_same_bits(call.but(**lists).run(), call.run())
    for dtype in ["f8", "f2", ">f4", "i8", "u1"]:
        parameters = {k: (np.abs(v) * 9 + 1).astype(dtype) for k, v in call.arrays().items() if k not in DATA}
        call.but(**parameters).check()


def test_numpy_integers_and_lists_serve_as_ints_and_tuples(calls):
    def convert(value):
        if isinstance(value, tuple):
            return [convert(item) for item in value]
        return np.int8(value) if type(value) is int else value

    call = calls[0]
    assert_same_bits(call.but(**{k: convert(v) for k, v in call.arguments.items()}).run(), call.run())


@pytest.mark.parametrize(
    "name",
    [n for n in FUNCTIONS if n not in ("transpose", "pad-constant", "expand-bias", "transform-filter")],
)
def test_data_of_another_dtype_is_refused(name):
    call = FUNCTIONS[name]("NCHW", SHAPE)
    for key in set(DATA) & set(call.arguments):
        for dtype in ["f8", "f2", "i4", ">f4", "c8"]:
            cast = "uint8" if key == "frame" else r"astype\(.*float32"
            with pytest.raises(TypeError, match=rf"(?s)\b{key}\b.*{cast}"):
                call.but(**{key: call[key].astype(dtype)}).run()


@pytest.mark.parametrize("kernel", [k for k in KERNELS if k != "transform-filter"])
def test_an_empty_batch_gives_an_empty_result(kernel):
    for call in in_both_layouts(KERNELS[kernel], (0, *SHAPE[1:])):
        assert call.check().size == 0


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in WITHOUT_IMAGES])
def test_an_image_needs_no_batch_axis(layout, name):
    call = FUNCTIONS[name](layout, (1, *SHAPE[1:]))
    single = call.but(**{k: v[0] for k, v in call.arrays().items() if k in DATA})
    assert_same_bits(single.check(), call.run()[0])


def test_out_is_filled_and_returned_and_the_inputs_are_kept(calls):
    for call in calls:
        before = call.map_arrays(np.copy)
        expected = call.run()
        out = np.full_like(expected, np.nan)
        assert call.but(out=out).run() is out
        assert_same_bits(out, expected)
        for name, array in call.arrays().items():
            assert_same_bits(array, before[name])


def test_an_unfit_out_is_refused_and_left_alone(calls):
    call = calls[0]
    shape = call.run().shape
    for out in [
        noise(*shape).astype(np.float64),
        noise(*shape).astype(">f4"),
        noise(*shape).view(np.int32),
        noise(*shape).ravel(),
        noise(1, *shape),
        noise(*shape[:-1], shape[-1] + 1),
        noise(*shape, 2)[..., 0],
        noise(*shape)[::-1],
        read_only(noise(*shape)),
        noise(*shape).tolist(),
    ]:
        before = np.array(out)
        with pytest.raises((TypeError, ValueError), match=r"\bout\b"):
            call.but(out=out).run()
        assert_same_bits(np.array(out), before)


def test_out_may_touch_an_input_but_not_overlap_it(calls):
    call = calls[0]
    expected = call.run()
    for name, array in call.arrays().items():
        if name in ("weight", "bias") and call.name in ("conv2d", "conv_transpose2d", "linear"):
            continue  # the layer has its own copy
        buffer = np.zeros(expected.nbytes + array.nbytes, np.uint8)
        moved = np.ndarray(array.shape, array.dtype, buffer, expected.nbytes)
        moved[...] = array
        overlapping, touching = (
            np.ndarray(expected.shape, expected.dtype, buffer, start) for start in (4, 0)
        )
        before = buffer.copy()
        with pytest.raises(ValueError, match=r"\bout\b"):
            call.but(**{name: moved}, out=overlapping).run()
        assert_same_bits(buffer, before)
        assert_same_bits(call.but(**{name: moved}, out=touching).run(), expected)


@pytest.mark.parametrize("kernel", ["pointwise-strided", "depthwise-3", "avg-pool"])
def test_out_may_not_be_x(kernel):
    call = KERNELS[kernel]("NCHW", (2, 5, 1, 1))
    with pytest.raises(ValueError, match=r"\bout\b"):
        call.but(out=call["x"]).run()


@pytest.mark.parametrize(
    "kernel", [k for k in KERNELS if k.startswith(("wino", "dir", "point", "depth", "transposed", "scale"))]
)
def test_out_may_be_the_residual(layout, kernel):
    KERNELS[kernel](layout, (2, 5, 3, 27)).with_residual().check_in_place("residual")


def test_masked_values_are_never_taken_for_data(calls):
    call = calls[0]
    assert_same_bits(call.map_arrays(np.ma.array).run(), call.run())
    for name, array in (call.arrays() | {"out": call.run()}).items():
        masked = np.ma.array(array, mask=True)
        for given in [masked] if name == "out" else [masked, list(masked)]:
            with pytest.raises(TypeError, match=rf"\b{name} has masked values"):
                call.but(**{name: given}).run()
