import ctypes
import mmap
import sys
import zlib

import pytest

pytest.register_assert_rewrite("accuracy", "calls", "support")

import support  # noqa: E402

import armkernels as ak  # noqa: E402
from armkernels._ops import operation  # noqa: E402
from armkernels._planner import chains, machine  # noqa: E402
from armkernels._sizes import deriving  # noqa: E402
from armkernels._system import Cache, Processor  # noqa: E402


def pytest_configure():
    if support.EMULATED:  # QEMU reports the host's caches, for which plans are unlike any board's
        machine.processor = lambda: Processor(
            "Cortex-A53", (), (Cache(1, 32 << 10, 1), Cache(2, 512 << 10, 4))
        )
    # 32-bit ASan takes the top gigabyte for the kernel's, but QEMU hands it out unless it is occupied.
    if support.SANITIZED and support.EMULATED and sys.maxsize < 2**32:
        start, end, no_access, flags = 0xC0000000, 0xFFFF0000, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        ctypes.CDLL(None).mmap(ctypes.c_void_p(start), end - start, no_access, flags, -1, 0)


def pytest_report_header():
    return f"armkernels {ak.__version__}: {ak.info()}"


def pytest_runtest_setup(item):
    if support.EMULATED and item.get_closest_marker("native"):
        pytest.skip("needs a real CPU")
    support.seed(zlib.crc32(item.name.encode()))  # so a test sees the same data when run alone


@pytest.fixture
def best_back_end_only():
    """Run a slow test of code that all back ends share just once."""
    if ak.info().backend != ak.info().backends[0]:
        pytest.skip("runs on the best back end")


@pytest.fixture(params=support.LAYOUTS)
def layout(request):
    return request.param


@pytest.fixture
def set_threads():
    """Give `set_num_threads`, and undo it after the test."""
    before = ak.get_num_threads()
    yield ak.set_num_threads
    ak.set_num_threads(before)


@pytest.fixture
def eager_threads(set_threads, monkeypatch):
    """Give `set_threads`, and make every call use them all. Small work would otherwise get only one."""
    monkeypatch.setattr("armkernels._runtime._BYTES_PER_THREAD", 1)
    monkeypatch.setattr("armkernels._planner.machine.OPERATIONS_PER_THREAD", 1)
    _forget_plans()
    yield set_threads
    _forget_plans()


def _forget_plans():
    """The caches' keys don't hold the thresholds, so plans would leak into a test and out of it."""
    deriving._remembered.cache_clear()
    chains.plan_chain.cache_clear()
    operation._functions_programs._entries = {}


@pytest.fixture
def builds(monkeypatch):
    """The templates that have been built."""
    from armkernels._graph.compiled import Compiled

    made, build = [], Compiled._build
    monkeypatch.setattr(Compiled, "_build", lambda *args: made.append(build(*args)) or made[-1])
    return made
