"""Attention and norms that are spelled as arithmetic become one step, and keep their results."""

import numpy as np
import pytest
from compiled import check, function_of, operations
from support import noise

import armkernels as ak

SEEN = np.tri(6, dtype=bool)
SEEN[2] = False  # a query that sees nothing
NAMES = {
    "soft": ak.softmax,
    "T": lambda x: x.swapaxes(-1, -2),
    "seen": SEEN,
    "lowest": np.where(SEEN, 0, np.finfo(np.float32).min).astype(np.float32),
    "hidden": np.where(SEEN, 0, -np.inf).astype(np.float32),
    "by_sample": np.arange(12, dtype=np.float32).reshape(2, 1, 1, 6) % 5,
    "no_nan": lambda p: np.where(np.isnan(p), np.float32(0), p),
    "flat": lambda x: x.reshape(8, *x.shape[-2:]),
    "heads": lambda x: x.reshape(2, 4, *x.shape[-2:]),
    "w": np.linspace(-2, 2, 5, dtype=np.float32),
}


@pytest.mark.parametrize(
    "expression",
    [
        "soft(x[0] @ T(x[1])) @ x[2]",
        "soft((x[0] * 0.5) @ (T(x[1]) / 3)) @ x[2]",
        "soft(x[0] @ T(x[1]) / 3 + lowest) @ x[2]",
        "soft(hidden + 0.3 * (x[0] @ T(x[1]))) @ x[2]",
        "no_nan(soft(x[0] @ T(x[1]) + hidden)) @ x[2]",
        "soft(np.where(seen, x[0] @ T(x[1]), -np.inf)) @ x[2]",
        "soft(np.where(~seen, np.full((), -1e4, 'f'), x[0] @ T(x[1]) * 2)) @ x[2]",
        "heads(soft(flat(heads(flat(x[0]) @ T(flat(x[1]))) + by_sample)) @ flat(x[2]))",
        "soft(x[0, 0, 0] @ T(x[1, :1])) @ x[2]",
        "T(x[2]) @ T(soft(x[0] @ T(x[1])))",
        "ak.attention(x[0], x[1], x[2], seen)",
    ],
)
def test_attention_is_one_step(expression):
    steps = operations(check(function_of(expression, **NAMES), noise(3, 2, 4, 6, 5)))
    assert [name for name in steps if name != "output"] == ["attention"]


@pytest.mark.parametrize(
    "expression",
    [
        "(p := soft(x[0] @ T(x[1]))) @ x[2], p",
        "soft(s := x[0] @ T(x[1])) @ x[2], s",
        "soft(x[0] @ T(x[1]), -2) @ x[2]",
        "soft(x[0] @ T(x[1]) * lowest[0, 0] + 2 / (x[0] @ T(x[1]))) @ x[2]",
        "soft(x[0, 0] @ T(x[1, 0]) + by_sample) @ x[2]",
        "soft(np.where(seen, x[0] @ T(x[1]), hidden)) @ x[2]",
        "soft((x[0] @ T(x[1])).reshape(2, 4, 3, 12)) @ x[2, 0, :2].reshape(12, 5)",
    ],
)
def test_look_alikes_keep_their_results(expression):
    check(function_of(expression, **NAMES), noise(3, 2, 4, 6, 5), bound=1e-5)


def test_heads_are_split_and_merged_without_moves():
    weight = noise(12, 12)

    def block(x):
        q, k, v = x.reshape(2, 7, 3, 4, 3).transpose(2, 0, 3, 1, 4)
        return ak.attention(q, k, v).swapaxes(1, 2).reshape(2, 7, 12) @ weight

    assert operations(check(block, noise(2, 7, 36))) == ["attention", "linear"]


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        ("ak.layer_norm(x, 5) * w + w", 1),
        ("ak.layer_norm(x, 5, w, w)", 1),
        ("ak.layer_norm(x, (5, 5)) * w + w[:, None]", 1),
        ("ak.layer_norm(x, 5, x[0, 0])", 1),
        ("x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * w", 1),
        ("w[:, None] * (x * (1 / np.sqrt((x**2).mean(1, keepdims=True) + 0.1))) - 3", 1),
        (
            "(x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.1) * w[:, None] + 2",
            1,
        ),
        ("(ak.layer_norm(x, 5) + w) * w", 2),
        ("ak.layer_norm(x, 5) * w[:, None]", 2),
    ],
)
def test_a_norm_takes_its_scale_and_shift(expression, count):
    steps = operations(check(function_of(expression, **NAMES), noise(3, 5, 5)))
    assert steps[0] == "normalise" and len(steps) == count


def test_a_product_of_flattened_rows_takes_its_epilogue():
    weight, bias = noise(5, 5), noise(5)

    def block(x):
        y = np.tanh((x.reshape(6, 5) @ weight).reshape(2, 3, 5) + bias) + x
        return (y.reshape(6, 5) @ weight).reshape(2, 3, 5) * x[0]  # which differs by row, and stays apart

    assert operations(check(block, noise(2, 3, 5))) == ["linear", "linear", "multiply"]
