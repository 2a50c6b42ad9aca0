"""Living in a process: back ends, the environment, forks and other libraries' threads."""

import os
import sys

import pytest
from support import SANITIZED, python, run_script

import armkernels as ak

native = pytest.mark.native
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
openmp = pytest.mark.skipif(not ak.info().openmp, reason="built without OpenMP")

# Scripts start with this. `call` is large enough to be threaded, and BLAS starts no threads of its own.
PRELUDE = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
import armkernels as ak
from calls import conv
from support import assert_same_bits
call = conv("NHWC", (1, 16, 48, 48), 32, 3, algorithm="direct")
def live_threads():
    return len(os.listdir("/proc/self/task"))
"""


@pytest.mark.quick
def test_the_back_end_is_the_one_under_test():
    info = ak.info()
    assert info.backend in info.backends
    assert set(info.backends) <= {"neon", "scalar", "avx2", "avx512"}
    for variable in ("ARMKERNELS_TEST_BACKEND", "ARMKERNELS_BACKEND"):
        assert info.backend == (os.environ.get(variable) or info.backend)
    with pytest.raises(AttributeError):
        info.backend = "scalar"


@native
def test_the_best_back_end_is_the_default():
    best = next(name for name in ("neon", "avx512", "avx2", "scalar") if name in ak.info().backends)
    assert run_script("import armkernels as ak; print(ak.info().backend)", ARMKERNELS_BACKEND=None) == [best]


def test_a_missing_back_end_is_an_import_error_that_names_the_others():
    missing = "avx2" if "avx2" not in ak.info().backends else "neon"
    last_line = python("-c", "import armkernels", ARMKERNELS_BACKEND=missing).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert all(name in last_line for name in (missing, *ak.info().backends))


@native
def test_import_needs_only_numpy():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import armkernels
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert {name for name in run_script(code) if "cython" not in name} - {"numpy"} == {"armkernels"}


def test_the_floating_point_mode_is_left_alone():
    code = """
        import sys
        def mode():  # shows flushed results, flushed operands and the direction of rounding
            tiny, eps = sys.float_info.min, sys.float_info.epsilon
            return repr([tiny / 4, tiny / 4 * 8, 1 + eps / 4, 1 - eps / 8, -1 - eps / 4]).replace(" ", "")
        print(mode())
        from calls import FUNCTIONS
        for build in FUNCTIONS.values():
            build("NCHW", (1, 4, 6, 6)).run()
        print(mode())
    """
    before, after = run_script(code)
    assert before == after


@native
@openmp
def test_omp_num_threads_is_the_default():
    assert run_script("import armkernels as ak; print(ak.get_num_threads())", OMP_NUM_THREADS=5) == ["5"]


@native
@linux
@openmp
@pytest.mark.parametrize("cpus", [1, 2])
def test_the_default_is_the_cpus_that_the_process_may_use(cpus):
    allowed = sorted(os.sched_getaffinity(0))[:cpus]
    code = f"import os; os.sched_setaffinity(0, {allowed}){PRELUDE}"
    code += "print(ak.get_num_threads()); ak.set_num_threads(4); call.check()"
    assert run_script(code, OMP_NUM_THREADS=None) == [str(len(allowed))]


@pytest.mark.parametrize(
    "variables", [{"OMP_THREAD_LIMIT": 1}, pytest.param({"OMP_THREAD_LIMIT": 3}, marks=native)], ids=str
)
def test_the_result_is_whole_when_openmp_grants_fewer_threads(variables):
    code = """
        import armkernels as ak
        from calls import KERNELS
        from support import EMULATED, bits
        for name in ["winograd-4-3"] if EMULATED else KERNELS:
            for shape in [(1, 16, 48, 48)] if EMULATED else [(1, 40, 64, 64), (1, 128, 14, 14)]:
                call = KERNELS[name]("NHWC", shape)
                ak.set_num_threads(1)
                expected = call.run()
                ak.set_num_threads(4)
                call.but(out=bits(*expected.shape, dtype=expected.dtype)).check(expected=expected)
        print("whole")
    """
    assert run_script(code, **variables) == ["whole"]


@native
@linux
@openmp
def test_threadpoolctl_limits_the_threads():
    code = """
from threadpoolctl import threadpool_limits
ak.set_num_threads(3)
large = conv("NHWC", (1, 64, 56, 56), 64, 3)
for limit in (1, 2, 8):
    with threadpool_limits(limit, user_api="openmp"):
        large.run()
        print(ak.get_num_threads(), live_threads())
print(ak.get_num_threads())
"""
    assert run_script(PRELUDE + code, OMP_NUM_THREADS=4) == ["1", "1", "2", "2", "3", "3", "3"]


@linux
@openmp
def test_fork_after_a_threaded_call():
    code = """
import signal
from support import EMULATED
ak.set_num_threads(3)
layer = call.layer()
expected = call.run(layer)
assert live_threads() >= 3
if os.fork() == 0:
    signal.alarm(300)  # a hung child must not outlive the test
    assert_same_bits(call.run(layer), expected)
    os._exit(0)
print(os.wait()[1])
if not EMULATED and "libgomp" in open("/proc/self/maps").read():  # LLVM's runtime keeps its idle threads
    assert live_threads() == 1  # the team has left, or Python 3.12 would have warned
assert_same_bits(call.run(layer), expected)
assert live_threads() >= 3
"""
    assert run_script(PRELUDE + code) == ["0"]


@native
@pytest.mark.skipif(SANITIZED, reason="the child can inherit the lock of ASan's own allocator, held")
def test_fork_while_another_thread_prepares_the_layer():
    code = """
import signal, threading
ak.set_num_threads(2)
call = conv("NHWC", (1, 128, 8, 8), 128, 3, algorithm="winograd4")
expected = call.run()
for _ in range(10):
    layer = call.layer()
    worker = threading.Thread(target=call.run, args=[layer])
    worker.start()
    if os.fork() == 0:
        signal.alarm(30)
        os._exit(not np.array_equal(call.run(layer), expected))
    print(os.wait()[1])
    worker.join()
"""
    assert run_script(PRELUDE + code) == ["0"] * 10


@native
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method):
    code = f"""
import multiprocessing
ak.set_num_threads(3)
layer = call.layer()
expected = call.run(layer)
with multiprocessing.get_context({method!r}).Pool(2) as pool:
    print(*(np.array_equal(y, expected) for y in pool.map_async(layer, [call["x"]] * 3).get(300)))
"""
    assert run_script(PRELUDE + code) == ["True"] * 3


@pytest.mark.peers
@pytest.mark.parametrize(
    "order", ["armkernels, torch, cv2", "torch, cv2, armkernels", "cv2, armkernels, torch"]
)
def test_beside_other_thread_pools(order):
    code = """
ak.set_num_threads(3)
torch.set_num_threads(4)
cv2.setNumThreads(2)
x, weight = torch.from_numpy(call["x"]).permute(0, 3, 1, 2), torch.from_numpy(call["weight"])
for _ in range(5):
    theirs = torch.conv2d(x, weight, torch.from_numpy(call["bias"])).permute(0, 2, 3, 1)
    assert np.allclose(cv2.blur(np.ones((999, 999), np.float32), (5, 5)), 1)
    call.check(expected=theirs.numpy())
print(ak.get_num_threads() <= 3, torch.get_num_threads(), cv2.getNumThreads())
"""
    assert run_script(f"import {order}{PRELUDE}{code}") == ["True", "4", "2"]


@native
@pytest.mark.parametrize("command", [[], ["check"], ["bench"]], ids=str)
def test_the_command_line(command, request):
    if command == ["bench"]:
        request.getfixturevalue("best_back_end_only")
    process = python("-m", "armkernels", *command)
    assert process.returncode == 0, process.stderr
    assert ak.info().backend in process.stdout


@native
def test_the_command_line_refuses_an_unknown_command():
    process = python("-m", "armkernels", "chek")
    assert process.returncode == 2
    assert "check" in process.stderr
