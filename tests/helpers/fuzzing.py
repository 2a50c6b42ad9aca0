"""Runs a fuzzer's seeded cases: a few of them, or as many as ARMKERNELS_FUZZ_SECONDS allows.

A long run starts at ARMKERNELS_FUZZ_SEED. Its cases run in a child process, so it can report one that
fails, crashes, hangs or takes too much memory, and go on with the next.
"""

import collections
import itertools
import multiprocessing
import os
import sys
import time
import traceback

from support import add_note, status_bytes

SECONDS = float(os.environ.get("ARMKERNELS_FUZZ_SECONDS") or 0)
FIRST_SEED = int(os.environ.get("ARMKERNELS_FUZZ_SEED") or 10_000)
# ASan reserves terabytes of addresses, so no rlimit can serve as the cap.
MOST_RESIDENT_BYTES = 3 << 30
MOST_SECONDS_A_CASE = 60


def fuzz(case, seeds):
    """Count the outcomes of `case(seed)`, which returns a word or raises. A long run ignores `seeds`."""
    if not SECONDS:
        return collections.Counter(_noting_the_seed(case, seed) for seed in seeds)
    outcomes, failed, before = collections.Counter(), [], os.times()
    for seed, outcome, failure in _watched(case, time.monotonic() + SECONDS):
        outcomes[outcome] += 1
        if failure:
            failed.append(seed)
            print(f"\nseed {seed} {outcome}: {failure}", flush=True)
    seconds = sum(os.times()[:4]) - sum(before[:4])
    print(f"\n{outcomes.total()} cases from seed {FIRST_SEED} in {seconds:.0f} s of CPU: {dict(outcomes)}")
    assert not failed, f"to repeat one, set ARMKERNELS_FUZZ_SEED to it: {failed}"
    return outcomes


def _noting_the_seed(case, seed):
    try:
        return case(seed)
    except Exception as error:
        add_note(error, f"to repeat it, set ARMKERNELS_FUZZ_SECONDS=0.001 ARMKERNELS_FUZZ_SEED={seed}")
        raise


def _watched(case, end):
    """Yield each seed, its outcome and any failure. At least one runs."""
    context, seeds = multiprocessing.get_context("fork"), itertools.count(FIRST_SEED)
    while True:
        ours, theirs = context.Pipe()
        sys.stdout.flush()
        child = context.Process(target=_serve, args=(case, theirs))
        child.start()
        theirs.close()
        try:
            for seed in seeds:
                ours.send(seed)
                outcome, failure = _awaited(child, ours)
                yield seed, outcome, failure
                if time.monotonic() > end:
                    return
                if failure:
                    break
        finally:
            child.kill()
            child.join()


def _serve(case, pipe):
    while True:
        seed = pipe.recv()
        try:
            pipe.send((case(seed), None))
        except BaseException:  # pytest's own failures are no `Exception`
            pipe.send(("failed", traceback.format_exc()))


def _awaited(child, pipe):
    end = time.monotonic() + MOST_SECONDS_A_CASE
    while not pipe.poll(0.05):
        if status_bytes("VmRSS", child.pid) > MOST_RESIDENT_BYTES:
            return "swelled", f"it took over {MOST_RESIDENT_BYTES} bytes"
        if time.monotonic() > end:
            return "hung", f"it took over {MOST_SECONDS_A_CASE} s"
    try:
        return pipe.recv()
    except EOFError:
        child.join()
        return "crashed", f"the exit status was {child.exitcode}"
