"""Workers compute in their caller's floating-point mode."""

import contextlib
import ctypes
import platform
import sys

import numpy as np
import pytest
from support import EMULATED, assert_same_bits, noise

import armkernels as ak

# The word of glibc's fenv_t that holds the mode, and each mode's bits in it.
X86 = 7, {"flush": 0x8000, "flush operands": 0x40, "down": 0x2000, "up": 0x4000, "towards zero": 0x6000}
ARM = 0, {"flush": 1 << 24, "up": 1 << 22, "down": 2 << 22, "towards zero": 3 << 22}
WORD, MODES = X86 if platform.machine() == "x86_64" else ARM

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not platform.machine().startswith(("x86_64", "aarch64", "arm")),
    reason="needs glibc on x86-64 or ARM",
)


@contextlib.contextmanager
def mode(bits):
    libm, before = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(before)
    changed = type(before)(*before)
    changed[WORD] |= bits
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fesetenv(before)


@pytest.mark.quick
@pytest.mark.parametrize("name", MODES)
def test_every_thread_has_the_callers_mode(name, eager_threads):
    # Subnormal products, subnormal operands and inexact sums, in every row.
    x = noise(1, 64, 48 if EMULATED else 256, 8) * np.float32(1e-20)
    x[:, :, ::3] *= np.float32(1e-20)
    x[:, :, 1::3] *= np.float32(1e20)
    weight = noise(8, 8, 1, 1) * np.float32([1e-20, 1] * 4)[:, None, None, None]
    layer = ak.Conv2d(weight, layout="NHWC")

    eager_threads(1)
    usual = layer(x)
    with mode(MODES[name]):
        special = layer(x)
    has_one_mode = ak.info().backend == "neon" and sys.maxsize < 2**32
    assert has_one_mode or usual.tobytes() != special.tobytes()

    eager_threads(3)
    for _ in range(5 if EMULATED else 30):
        assert_same_bits(layer(x), usual)
        with mode(MODES[name]):
            y = layer(x)
        assert_same_bits(y, special)
