"""The moves read any view in place."""

import itertools
import tracemalloc

import numpy as np
import pytest
from calls import Call
from guards import guarded
from support import assert_same_bits, bits, noise

import armkernels as ak

VIEWS = {
    "reversed channels": np.s_[..., ::-1],
    "three of four": np.s_[..., :3],
    "the last three, reversed": np.s_[..., :0:-1],
    "one channel": np.s_[..., 1:2],
    "crop": np.s_[3:-2, 5:-1],
    "upside down": np.s_[::-1],
    "mirrored": np.s_[:, ::-1],
    "all reversed": np.s_[::-1, ::-1, ::-1],
    "halved": np.s_[::2, ::2],
}


def padded(x, mode, layout):
    sides = ((2, 1), (0, 3))
    widths = (*sides, (0, 0)) if layout == "NHWC" else ((0, 0), *sides)
    return ak.pad2d(x, sides, mode=mode, layout=layout), np.pad(x, widths, mode)


@pytest.mark.parametrize("dtype", [pytest.param("u1", marks=pytest.mark.quick), "i2", "f4", "c16"])
@pytest.mark.parametrize("name", VIEWS)
def test_views(name, dtype):
    for channels, at_end in itertools.product((3, 4, 18), (False, True)):
        x = guarded(bits(21, 38, channels, dtype=dtype), at_end)[VIEWS[name]]
        for axes in itertools.permutations(range(3)):
            assert_same_bits(ak.transpose(x, axes), x.transpose(axes).copy())
        for mode, layout in itertools.product(("constant", "edge", "reflect"), ("NHWC", "NCHW")):
            assert_same_bits(*padded(x, mode, layout))


def test_a_view_that_ends_with_its_memory():
    memory = guarded(bits(20 * 40 * 4 - 1), at_end=True)
    x = np.lib.stride_tricks.as_strided(memory, (20, 40, 3), (160, 4, 1))
    assert_same_bits(ak.transpose(x, (2, 0, 1)), x.transpose(2, 0, 1).copy())


def test_broadcasts_and_the_fields_of_records():
    records = np.zeros((90, 120, 1), [("z", "c8"), ("other", "f4")])
    records["z"] = bits(90, 120, 1, dtype="u1")
    for x in np.broadcast_to(bits(1, 38, 1), (21, 38, 3)), records["z"]:
        assert_same_bits(ak.transpose(x, (2, 1, 0)), x.transpose(2, 1, 0).copy())
        assert_same_bits(*padded(x, "edge", "NHWC"))


@pytest.mark.parametrize("name", VIEWS)
def test_nothing_is_copied_first(name):
    x = bits(360, 640, 4)[VIEWS[name]]
    for move in (
        lambda out=None: ak.transpose(x, (2, 0, 1), out=out),
        lambda out=None: ak.pad2d(x, 2, layout="NHWC", out=out),
    ):
        out = move()
        tracemalloc.start()
        move(out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes / 8


@pytest.mark.parametrize(
    "crop", [np.s_[..., 1:-2, 3:], np.s_[::2, ..., :-1], np.s_[..., ::-1, :], np.s_[0, :, 2:]]
)
def test_scale_add(crop, layout):
    x = noise(3, 9, 17, 20)[crop]
    channels = x.shape[-3 if layout == "NCHW" else -1]
    Call(
        "scale_add", x=x, scale=noise(channels), bias=noise(channels), activation="silu", layout=layout
    ).check()
