"""The runner and its team, as a process sees them. `make test-races` looks inside."""

import signal
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calls import conv, conv_transpose
from support import EMULATED, assert_same_bits, run_script

import armkernels as ak
from armkernels._program import Packed, Program, View, copy_steps

PRELUDE = """
import os, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np, armkernels as ak
ak.set_num_threads(4)
conv, x = ak.Conv2d(np.zeros((64, 64, 3, 3)), padding=1), np.ones((1, 64, 56, 56), np.float32)
"""


@pytest.mark.native
@pytest.mark.skipif(sys.platform != "linux" or not ak.info().openmp, reason="needs Linux and OpenMP")
def test_idle_workers_sleep(best_back_end_only):
    """Processor time is what they spend spinning, however busy the machine is."""
    code = """
        import statistics
        from pathlib import Path
        def states():
            others = [t for t in Path("/proc/self/task").iterdir() if t.name != str(os.getpid())]
            return "".join((t / "stat").read_text().rpartition(")")[2].split()[0] for t in others)
        def spent_while_idle():
            conv(x)
            before = time.process_time()
            time.sleep(0.03)
            return time.process_time() - before
        print(statistics.median(spent_while_idle() for _ in range(5)))
        end = time.monotonic() + 30
        while "R" in states() and time.monotonic() < end:
            time.sleep(0.01)
        print(states())
    """
    seconds, states = run_script(PRELUDE + textwrap.dedent(code), OMP_WAIT_POLICY="active")
    assert states == "SSS"
    assert float(seconds) < 3 * 0.003


@pytest.mark.native
def test_ctrl_c_is_seen_between_steps(best_back_end_only):
    """The program is one call of C, which would take many seconds to reach its last step."""
    source, early, late = np.ones((2048, 2048), np.float32), *np.zeros((2, 2048, 2048), np.float32)
    views = [View.like(array, i) for i, array in enumerate((source, early, late), 1)]
    steps = copy_steps(views[0].transpose((1, 0)), views[1]) * 5000 + copy_steps(views[0], views[2])
    program = Program(steps, 4, ak.get_num_threads())

    def interrupt(*_):
        if early.any():
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02, 0.5)
            program.run(None, source, early, late)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert early.all() and not late.any()
    assert ak.transpose(source).all()  # the team is free again


@pytest.mark.quick
def test_callers_take_turns_with_the_team_or_work_alone(eager_threads):
    eager_threads(3)
    calls = [
        conv("NHWC", (1, 8, 9 + i, 12), 8, 3, algorithm=("direct", "winograd2")[i % 2]) for i in range(4)
    ]
    barrier = threading.Barrier(len(calls))

    def work(call):
        layer = call.layer()
        barrier.wait()
        return [call.run(layer) for _ in range(5 if EMULATED else 200)]

    with ThreadPoolExecutor(len(calls)) as pool:
        for call, results in zip(calls, pool.map(work, calls), strict=True):
            call.check(results[0])
            assert len({y.tobytes() for y in results}) == 1


@pytest.mark.quick
@pytest.mark.parametrize(("kernel", "stride"), [(4, 2), (2, 2), (7, 1)])
def test_out_is_untouched_whichever_allocation_fails(layout, kernel, stride, monkeypatch):
    call = conv_transpose(layout, (1, 8, 2, 2), 8, kernel, stride=stride)
    out, left = np.full(call.expected().shape, 7, np.float32), 0

    def failing(function):
        def allocate(self):
            nonlocal left
            left -= 1
            if left < 0:
                raise MemoryError
            return function(self)

        return allocate

    monkeypatch.setattr(Packed, "array", failing(Packed.array))
    monkeypatch.setattr(Program, "new_arena", failing(Program.new_arena))
    layer = call.layer()
    for allowed in range(99):
        left = allowed
        try:
            layer(call["x"], out=out)
            break
        except MemoryError:
            assert_same_bits(out, np.full_like(out, 7))
    assert allowed > 0
    call.check(out)
