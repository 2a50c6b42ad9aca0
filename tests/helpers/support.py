"""Seeded data, the sizes worth sweeping, and fresh interpreters."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

HELPERS = Path(__file__).resolve().parent
TESTS = HELPERS.parent
ROOT = TESTS.parent
EMULATED = os.environ.get("ARMKERNELS_TEST_EMULATED") == "1"
SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
LAYOUTS = ("NCHW", "NHWC")
NUMERIC_DTYPES = ["?", "u1", "i1", "i2", "f2", "u4", "f4", ">f4", "i8", "f8", "c8", "c16"]

# Below, at and above each vector (4, 8 or 16 lanes) and GEMM panel (8 to 64 columns). Emulation is
# slow, and runs NEON alone, whose panels are narrow.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17]
WIDTHS += [24, 33] if EMULATED else [23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 129]

_generator = np.random.default_rng(0)


def seed(number):
    global _generator
    _generator = np.random.default_rng(number)


def noise(*shape):
    """Return float32 values of either sign and of 1/16 <= magnitude < 2.

    None is close to zero, so even a single value sets a fair scale for a relative error.
    """
    values = _generator.random(shape, np.float32) * np.float32(3.875) - np.float32(1.9375)
    return np.asarray(values + np.copysign(np.float32(0.0625), values))


def bits(*shape, dtype=np.uint8):
    """Return random bit patterns, among them NaNs with payloads and subnormals."""
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    return _generator.integers(0, 2 if dtype.kind == "b" else 256, count, np.uint8).view(dtype).reshape(shape)


def image_shape(layout, n, c, h, w):
    return (n, c, h, w) if layout == "NCHW" else (n, h, w, c)


def image(layout, n, c, h, w):
    return noise(*image_shape(layout, n, c, h, w))


def activations(channels):
    """Return every activation that takes negative values, which leaves out "log"."""
    named = [None, "relu", "relu6", "sigmoid", "tanh", "silu", "hardswish", "hardsigmoid", "gelu"]
    return [*named, ("leaky_relu", 0.1), ("prelu", noise(channels) / 2), ("clip", -0.5, 0.75)]


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)  # for its report
        raise AssertionError("equal values, but different bits")


def add_note(error, note):
    """Do as `error.add_note`, which Python 3.10 lacks. pytest prints the notes there too."""
    error.__notes__ = [*getattr(error, "__notes__", []), note]


def blocks(page):
    """Return a page's Python blocks, each after enough blank lines that tracebacks point into the page."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, match.start(1)) + match[1] for match in found]


def status_bytes(field, process="self"):
    """Return a size from Linux's account of a process, such as "VmRSS". One that has ended has none."""
    _, _, rest = Path(f"/proc/{process}/status").read_text().partition(f"{field}:")
    return 1024 * int(rest.split()[0]) if rest else 0


def python(*arguments, **variables):
    """Run a fresh interpreter that can import these modules. A variable set to None is removed."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HELPERS)]))
    env = {k: str(v) for k, v in {**os.environ, "PYTHONPATH": path, **variables}.items() if v is not None}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600, check=False)


def run_script(code, **variables):
    """Run `code` in a fresh interpreter, where it must succeed, and return the words that it printed."""
    process = python("-X", "faulthandler", "-c", textwrap.dedent(code), **variables)
    assert process.returncode == 0, f"exit status {process.returncode}\n{process.stderr}"
    return process.stdout.split()
