"""Compares a function with its compiled form."""

import numpy as np

import armkernels as ak


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def check(function, *inputs, bound=2e-6):
    """Assert that compiling changes no result, and return the plan's steps.

    Finite values may differ by `bound` times the largest. NaN and the infinities must stay where they are.
    """
    network, before = ak.compile(function), [np.copy(x) for x in inputs]
    with np.errstate(all="ignore"):
        plain = as_tuple(function(*inputs))
    for actual, expected in zip(as_tuple(network(*inputs)), map(np.asarray, plain), strict=True):
        assert type(actual) is np.ndarray and actual.flags.c_contiguous
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind in "fc":
            peak = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            np.testing.assert_allclose(actual, expected, rtol=0, atol=bound * peak, equal_nan=True)
        else:
            np.testing.assert_array_equal(actual, expected)
    assert [x.tobytes() for x in map(np.asarray, inputs)] == [x.tobytes() for x in before]
    return network.plan(*inputs).steps


def operations(steps):
    return [step.operation for step in steps]


def function_of(expression, **names):
    """An expression in `x`, so that a table of cases can name its tests."""
    return eval(f"lambda x: ({expression})", {"np": np, "ak": ak, **names})


def procedure_of(statements, **names):
    """Statements in `x`, separated by semicolons, of which the last returns."""
    names = {"np": np, "ak": ak, **names}
    exec(f"def procedure(x): {statements}", names)
    return names["procedure"]
