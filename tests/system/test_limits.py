"""Threads that can't start. Only the scripts' own processes get the limits."""

import os
import sys
from ctypes import CDLL

import pytest
from support import SANITIZED, python

import armkernels as ak

pytestmark = [
    pytest.mark.native,
    pytest.mark.usefixtures("best_back_end_only"),
    pytest.mark.skipif(sys.platform != "linux" or not ak.info().openmp, reason="needs Linux and OpenMP"),
    pytest.mark.skipif(SANITIZED, reason="ASan itself aborts when it runs out"),
]
gcc = pytest.mark.skipif(hasattr(CDLL(ak._core.__file__), "kmp_get_stacksize"), reason="needs GCC's runtime")
as_root = pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs a user of its own")
HUGE_STACK = f"{sys.maxsize >> 20}M"

PRELUDE = """
import os, resource, signal
import numpy as np, armkernels as ak
layer, x = ak.Conv2d(np.ones((32, 32, 3, 3)), algorithm="direct"), np.ones((1, 32, 96, 96), np.float32)
out = np.empty((1, 32, 94, 94), np.float32)
def threads_after_a_call(count=None):
    if count:
        ak.set_num_threads(count)
    out.fill(0)
    layer(x, out=out)
    assert out.min() == out.max() == 288
    return len(os.listdir("/proc/self/task"))
def limit(kind, most=None):
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (hard if most is None else most, hard))
def leave_megabytes(count):
    with open("/proc/self/statm") as sizes:
        limit(resource.RLIMIT_AS, int(sizes.read().split()[0]) * resource.getpagesize() + int(count * 2**20))
def allow_threads(count):
    if os.getuid() == 0:  # who is exempt
        os.setuid(2**30 + os.getpid())
    limit(resource.RLIMIT_NPROC, count)
def in_child(function):
    if os.fork() == 0:
        signal.alarm(60)
        print(function(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
threads_after_a_call(1)
"""


def counts(code, **variables):
    """The numbers that the code prints. OpenMP must never have failed to start a thread."""
    process = python("-u", "-c", PRELUDE + code, OPENBLAS_NUM_THREADS=1, **variables)
    assert process.returncode == 0 and "failed" not in process.stderr, process.stderr
    return [int(word) for word in process.stdout.split()]


@pytest.mark.parametrize("stack", [None, "1M", "40M"])
def test_with_any_address_space_left(stack):
    code = """
def attempt():
    threads_after_a_call(1)  # LLVM's runtime starts afresh in a child
    leave_megabytes(left)
    try:
        return threads_after_a_call(4)
    except MemoryError:
        return 0
for left in (0, 2, 8.25, 8.5, 9, 12, 17, 20, 26, 50, 90, 140, 160, 1000):
    in_child(attempt)
"""
    found = counts(code, OMP_STACKSIZE=stack)
    assert found[-1] == 4 and 1 in found and {2, 3} & set(found)


@pytest.mark.parametrize("variable", ["OMP_STACKSIZE", "GOMP_STACKSIZE"])
@pytest.mark.parametrize("size", ["1G", " 1024 m ", "1048576", "1073741824B"])
def test_stacks_that_are_too_large(variable, size):
    assert counts("leave_megabytes(500); print(threads_after_a_call(4))", **{variable: size}) == [2]


@pytest.mark.parametrize("size", ["1B", "16K", "64K", "1GB", "large"])
def test_a_tiny_or_invalid_stack_size(size):
    code = """
from calls import KERNELS
ak.set_num_threads(4)
for build in KERNELS.values():
    build("NCHW", (1, 24, 48, 48)).check()
print(threads_after_a_call())
"""
    assert counts(code, OMP_STACKSIZE=size)[0] >= 2


def test_with_no_thread_allowed_and_then_all():
    code = """
allow_threads(1)
print(threads_after_a_call(4))
limit(resource.RLIMIT_NPROC)
print(threads_after_a_call(), threads_after_a_call(4))
"""
    assert counts(code) == [1, 1, 4]


@as_root
@pytest.mark.parametrize("allowed", [2, 3, 5])
def test_the_team_is_as_large_as_the_limit_on_processes_allows(allowed):
    code = f"allow_threads({allowed}); print(threads_after_a_call(8))"
    assert counts(code) == [allowed]


@as_root
@gcc
def test_a_team_that_grows_gets_its_own_threads_back():
    code = "allow_threads(4); print(*(threads_after_a_call(count) for count in [2, 3, *[4, 5, 8] * 20]))"
    assert counts(code) == [2, 3] + [4] * 60


@as_root
@gcc
def test_parent_and_child_share_a_limit():
    code = """
allow_threads(4)
print(threads_after_a_call(4))
in_child(threads_after_a_call)
print(threads_after_a_call())
"""
    assert counts(code) == [4, 3, 4]


@gcc
def test_the_team_ends_with_no_memory_left():
    code = """
print(threads_after_a_call(4))
leave_megabytes(0)
if os.fork() == 0:
    os._exit(0)
limit(resource.RLIMIT_AS)
print(os.wait()[1])
"""
    assert counts(code) == [4, 0]


@gcc
def test_a_failure_that_could_not_be_foreseen():
    """As when another process takes the last thread. Here the runtime alone has seen the stack's size."""
    code = f"""
import ctypes, os
ctypes.CDLL({ak._core.__file__!r})
del os.environ["OMP_STACKSIZE"]
{PRELUDE}
threads_after_a_call(4), threads_after_a_call()
in_child(lambda: threads_after_a_call() > 0)
"""
    process = python("-c", code, OMP_STACKSIZE=HUGE_STACK, OPENBLAS_NUM_THREADS=1)
    assert (process.returncode, process.stdout) == (0, "True\n"), process.stderr
    assert process.stderr.count("Thread creation failed") == 2
