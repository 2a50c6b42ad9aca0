"""Which CPUs the workers run on."""

import os
import sys
from ctypes import CDLL

import pytest
from support import run_script

import armkernels as ak

CPUS = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
A, B = [*CPUS, 0, 0][:2]
pytestmark = [
    pytest.mark.native,
    pytest.mark.usefixtures("best_back_end_only"),
    pytest.mark.skipif(len(CPUS) < 2 or not ak.info().openmp, reason="needs Linux, OpenMP and two CPUs"),
]

PRELUDE = f"""
import os, threading, time
os.sched_setaffinity(0, [{A}, {B}])
import numpy as np, armkernels as ak
layer, x = ak.Conv2d(np.ones((32, 32, 3, 3))), np.ones((1, 32, 96, 96), np.float32)
def cpus(thread):
    return "".join("AB"[cpu == {B}] for cpu in sorted(os.sched_getaffinity(thread)))
def workers(*callers):
    others = set(map(int, os.listdir("/proc/self/task"))) - {{os.getpid(), *callers}}
    return ",".join(sorted(map(cpus, others)))
"""


def printed(code, **variables):
    return run_script(PRELUDE + code, OPENBLAS_NUM_THREADS=1, OMP_NUM_THREADS=None, **variables)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}, "2 A B"),
        ({"OMP_PROC_BIND": "close", "OMP_PLACES": f"{{{B}}},{{{A}}}"}, "2 B A"),
        ({"OMP_PROC_BIND": "spread", "OMP_PLACES": f"{{{A}}},{{{A}}},{{{B}}},{{{B}}}"}, "2 A B"),
        ({"OMP_PROC_BIND": "master", "OMP_PLACES": "threads"}, "1 A A"),
        ({"OMP_PROC_BIND": "false", "OMP_PLACES": "threads"}, "2 AB AB"),
        ({"OMP_PLACES": f"{{{A},{B}}}"}, "2 AB AB"),
        ({"OMP_PLACES": f"{{{B}}}"}, "1 B B"),
        ({"GOMP_CPU_AFFINITY": f"{B} {A}"}, "2 B A"),
    ],
    ids=str,
)
def test_binding_gives_the_default_count_and_each_threads_place(variables, expected):
    code = "print(ak.get_num_threads()); ak.set_num_threads(2); layer(x); print(cpus(0), workers())"
    assert printed(code, **variables) == expected.split()


@pytest.mark.skipif(hasattr(CDLL(ak._core.__file__), "kmp_get_stacksize"), reason="LLVM's unbinds a child")
def test_a_bound_team_grows_and_forks():
    code = """
for count in (2, 4):
    ak.set_num_threads(count), layer(x)
    print(workers(), flush=True)
if os.fork() == 0:
    layer(x)
    print(workers(), flush=True)
    os._exit(0)
os.wait()
"""
    assert printed(code, OMP_PLACES="threads") == ["B", "A,B,B", "A,B,B"]


def test_bound_workers_make_way_for_the_caller():
    code = f"layer(x); os.sched_setaffinity(0, [{B}]); ak.set_num_threads(2); print(workers())"
    assert printed(code, OMP_PLACES="threads") == ["A"]


def test_binding_hides_no_core_from_the_planner():
    code = f"from armkernels._system.cpu import _affinity; print(_affinity() == {{{A}, {B}}})"
    assert printed(code, OMP_PLACES="threads") == ["True"]


def test_workers_follow_at_once_after_set_num_threads():
    code = f"""
ak.set_num_threads(3)
os.sched_setaffinity(0, [{A}]), layer(x)
print(workers())
for allowed in ([{A}, {B}], [{B}]):
    os.sched_setaffinity(0, allowed), ak.set_num_threads(3)
    print(workers())
"""
    assert printed(code) == ["A,A", "AB,AB", "B,B"]


def test_workers_follow_unasked():
    code = f"""
ak.set_num_threads(2)
for allowed in ([{A}], [{A}, {B}], [{B}]):
    os.sched_setaffinity(0, allowed), time.sleep(0.15), layer(x)
    print(workers())
"""
    assert printed(code) == ["A", "AB", "B"]


def test_a_pinned_caller_does_not_pin_the_team():
    code = f"""
ak.set_num_threads(2)
pinned = threading.Thread(target=lambda: (os.sched_setaffinity(0, [{A}]), layer(x)))
pinned.start(), pinned.join()
print(workers(pinned.native_id))
"""
    assert printed(code) == ["AB"]


def test_seats_beyond_the_big_cores_keep_to_the_little_ones_and_give_the_same_bits():
    code = f"""
x = np.random.default_rng(0).random(x.shape, np.float32)
ak.set_num_threads(3)
expected = layer(x), ak.scale_add(x, 2)
ak._core.set_core_kinds(bytes({B}) + b"\\x80")
ak.set_num_threads(3)
print(all(np.array_equal(a, b) for _ in range(20) for a, b in zip(expected, (layer(x), ak.scale_add(x, 2)))))
print(cpus(0), workers())
"""
    assert printed(code) == ["True", "AB", "B,B"]
