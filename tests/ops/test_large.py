"""Sizes that overflow 32-bit indices or a whole-image temporary. Outputs are checked in samples."""

import sys
from pathlib import Path

import numpy as np
import pytest
from calls import Call, conv, conv_transpose, on_image
from reference import from_nchw, to_nchw
from support import SANITIZED, assert_same_bits, bits, image, image_shape, noise, status_bytes

import armkernels as ak

pytestmark = [pytest.mark.large, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

SCRATCH = 16 << 20  # with the packed weights
HUGE = (1, 33, 8192, 8192)  # the last channel, or the last rows in NHWC, lie beyond element 2**31


@pytest.fixture(autouse=True)
def four_threads(set_threads):
    set_threads(4)


def need(gigabytes):
    available = 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    if sys.maxsize < 2**32 or available < gigabytes * 1e9:
        pytest.skip(f"needs 64 bits and {gigabytes} GB of free memory")


def run_in_little_memory(call):
    """Run a call, and assert that it touches little more memory than its result."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status_bytes("VmRSS")
    y = call.run()
    assert SANITIZED or status_bytes("VmHWM") - before < y.nbytes + SCRATCH
    return y


def crop(x, layout, top, left, size):
    return from_nchw(to_nchw(x, layout)[:, :, top : top + size, left : left + size], layout)


def check_samples(call, y, kernel, stride=1, count=4):
    """Check the corners and the middle of an unpadded sliding window's result."""
    layout, (height, width) = call["layout"], to_nchw(y, call["layout"]).shape[2:]
    for i in (0, height // 2, height - count):
        for j in (0, width // 2, width - count):
            x = crop(call["x"], layout, i * stride, j * stride, (count - 1) * stride + kernel)
            call.but(x=x).check(crop(y, layout, i, j, count).copy())


def huge_image(layout):
    """Return zeros, whose pages cost nothing until written, with noise in the first and last corners."""
    x = np.zeros(image_shape(layout, *HUGE), np.float32)
    for start in (0, HUGE[2] - 64):
        crop(x, layout, start, start, 64)[...] = image(layout, *HUGE[:2], 64, 64)
    return x


@pytest.mark.parametrize("algorithm", ["direct", "winograd2", "winograd4", "winograd6"])
def test_64_channels_at_1080p(layout, algorithm):
    need(3)
    call = conv(layout, (1, 64, 1080, 1920), 64, 3, algorithm=algorithm)
    check_samples(call, run_in_little_memory(call), 3)


@pytest.mark.parametrize("groups", [1, 3])
def test_a_65x65_kernel_on_800x800(layout, groups):
    call = conv(layout, (1, 3, 800, 800), 3, 65, groups=groups)
    check_samples(call, run_in_little_memory(call), 65)


@pytest.mark.parametrize(
    ("k", "kernel", "options"),
    [
        (2, 3, {"algorithm": "winograd4"}),
        (2, 3, {"stride": 4}),
        (2, 1, {}),
        (33, 3, {"groups": 33, "stride": 8}),
    ],
    ids=["winograd", "direct", "pointwise", "depthwise"],
)
def test_convolving_over_2_31_elements(layout, k, kernel, options):
    need(10)
    call = conv(layout, (*HUGE[:2], 1, 1), k, kernel, **{"algorithm": "direct", **options}).but(
        x=huge_image(layout)
    )
    check_samples(call, run_in_little_memory(call), kernel, options.get("stride", 1))


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_pooling_over_2_31_elements(layout, name):
    need(10)
    call = Call(name, x=huge_image(layout), kernel_size=8, layout=layout)
    check_samples(call, run_in_little_memory(call), 8, stride=8)


def test_averaging_over_2_31_elements(layout):
    need(10)
    x = huge_image(layout)
    sums = sum(
        to_nchw(crop(x, layout, at, at, 64), layout).sum((2, 3), np.float64) for at in (0, HUGE[2] - 64)
    )
    np.testing.assert_allclose(ak.global_avg_pool2d(x, layout=layout).ravel() * 8192**2, sums[0], atol=1e-2)


def test_scaling_over_2_31_elements_in_place(layout):
    need(10)
    x = huge_image(layout)
    last = crop(x, layout, HUGE[2] - 8, HUGE[3] - 8, 8)
    call = Call("scale_add", x=last.copy(), scale=noise(33), bias=noise(33), layout=layout)
    call.but(x=x, out=x).run()
    call.check(last.copy())


@pytest.mark.parametrize("name", ["pointwise", "transposed", "resize"])
def test_writing_over_2_31_elements(layout, name):
    need(11)
    call, factor = {
        "pointwise": lambda: (conv(layout, (1, 1, *HUGE[2:]), 33, 1), 1),
        "transposed": lambda: (conv_transpose(layout, (1, 1, 4096, 4096), 33, 2, stride=2), 2),
        "resize": lambda: (on_image("resize2d", layout, (1, 33, 512, 512), size=8192), 16),
    }[name]()
    y = run_in_little_memory(call)
    corner = call.but(x=crop(call["x"], layout, (8192 - 32) // factor, (8192 - 32) // factor, 32))
    (corner.but(size=32) if name == "resize" else corner).check(
        crop(y, layout, 8192 - 32, 8192 - 32, 32).copy()
    )


def test_multiplying_over_2_31_elements():
    need(10)
    a, b = np.zeros((2**21 + 9, 1024), np.float32), noise(1024, 3)
    a[-20:] = noise(20, 1024)
    Call("matmul", a=a[-20:], b=b).check(run_in_little_memory(Call("matmul", a=a, b=b))[-20:])


def test_moving_over_2_31_bytes():
    need(6)
    x = np.zeros((46_400, 46_401), np.uint8)
    x[-99:, -99:] = bits(99, 99)
    assert_same_bits(run_in_little_memory(Call("transpose", x=x))[-200:, -200:], x[-200:, -200:].T)
    padded = run_in_little_memory(Call("pad2d", x=x, padding=3, mode="reflect"))
    assert_same_bits(padded[-200:, -200:], np.pad(x[-197:, -197:], (0, 3), "reflect"))
