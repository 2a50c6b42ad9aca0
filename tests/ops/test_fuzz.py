"""Any call gives the reference's result, or a TypeError, ValueError or MemoryError."""

import random

import numpy as np
import pytest
import support
from fuzzing import fuzz
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from random_calls import GENERATORS

import armkernels as ak

pytestmark = pytest.mark.usefixtures("eager_threads")

# No number here makes a result that is possible but takes gigabytes.
JUNK = [
    *(None, "", "same", "relu", "NHWC", "reflect", "winograd4", b"1", {}, object(), 1j),
    *(-1, 0, 1, 2, 3, 7, 0.5, float("nan"), 2**31, 2**32 + 1, 2**63, 2**64, -(2**63), 10**400),
    *((), (1,), (2, 1), (0, -1), (1, 2, 3), (1, 1, 1, 1), (1, None), ((1, 2), (0, 1)), ((1,), (2, 3)), [[]]),
    *(("clip", 0, 1), ("prelu", ()), ("leaky_relu",), np.array([1, 2]), np.zeros((0, 0), np.float32)),
]


def restride(r, array):
    """Return the same values, laid out differently."""
    if array.ndim == 0 or r.randint(0, 2) < 2:
        return array
    axis = r.randint(0, array.ndim - 1)
    unaligned = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    stepped = np.repeat(array, 2, axis)[(slice(None),) * axis + (slice(None, None, 2),)]
    view = r.choice([np.flip(array.copy(), axis), np.empty_like(array, order="F"), stepped, unaligned])
    view[...] = array
    return view


def damage(r, value):
    """Return something else for an argument. It may, by chance, be valid."""
    if not isinstance(value, np.ndarray) or value.ndim == 0 or r.randint(0, 3) == 3:
        return r.choice(JUNK)
    axis = r.randint(0, value.ndim - 1)
    shorter, empty = (value.take(range(n), axis) for n in (max(0, value.shape[axis] - 1), 0))
    retyped = np.ones(value.shape, r.choice(["f8", "i4", ">f4", "c8", "O", "U1"]))
    fewer_axes = value[0] if len(value) else value.ravel()
    return r.choice([shorter, empty, np.repeat(value, 2, axis), value[None], fewer_axes, value.T, retyped])


def try_one(r, name):
    """Try a valid call, then the same with one argument damaged. Return whether that one was refused."""
    support.seed(r.randint(0, 2**16))
    ak.set_num_threads(r.randint(1, 4))
    call = GENERATORS[name](r).map_arrays(lambda array: restride(r, array))
    result = call.check()

    argument = r.choice(sorted(call.arguments))
    call = call.but(**{argument: damage(r, call[argument])})
    if r.randint(0, 1):
        call = call.but(out=result)
    before = result.copy()
    try:
        result = call.run()
    except (TypeError, ValueError, MemoryError) as error:
        assert "please report" not in str(error), call  # the last line of defence, not a clear refusal
        support.assert_same_bits(result, before)
        return True
    except Exception as error:
        support.add_note(error, f"in {call}")
        raise
    with np.errstate(all="ignore"):
        call.check(result)
    return False


@pytest.mark.parametrize("name", GENERATORS)
@settings(
    max_examples=4 if support.EMULATED else 20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(r=st.randoms(use_true_random=False))
def test_with_shrinking(name, r):
    try_one(r, name)


def test_fuzz():
    """Plain seeds try many times more cases a second than Hypothesis does."""
    names = [*GENERATORS, *["conv2d"] * 5]  # it has the most paths

    def case(seed):
        return "refused" if try_one(random.Random(seed), names[seed % len(names)]) else "right"

    assert fuzz(case, range(150 if support.EMULATED else 500))
