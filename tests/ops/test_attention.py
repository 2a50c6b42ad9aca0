"""`attention` and `layer_norm`, against float64."""

import numpy as np
import pytest
from guards import guarded
from numpy.testing import assert_allclose, assert_array_equal
from support import noise

import armkernels as ak


def expected(q, k, v, mask=None, is_causal=False, scale=None, enable_gqa=False):
    q, k, v = (np.asarray(x, np.float64) for x in (q, k, v))
    if enable_gqa:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = np.einsum("...le,...se->...ls", q, k) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return np.einsum("...ls,...sv->...lv", powers / np.maximum(powers.sum(-1, keepdims=True), 1), v)


def check(q, k, v, mask=None, **options):
    wanted = expected(q, k, v, mask, **options)
    actual = ak.attention(q, k, v, mask, **options)
    assert actual.shape == wanted.shape
    assert_allclose(actual, wanted, rtol=0, atol=2e-6 * np.abs(v).max(initial=0))


# Queries, keys, depth and width: few and many rows, partial vectors, and several blocks of each.
SIZES = [(1, 1, 1, 1), (1, 301, 64, 64), (3, 37, 15, 21), (5, 16, 8, 3), (40, 40, 15, 15), (131, 270, 9, 17)]


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("is_causal", [False, True])
def test_sizes_and_masks(sizes, is_causal):
    queries, keys, depth, width = sizes
    arrays = noise(2, queries, depth), noise(2, keys, depth), noise(2, keys, width)
    for at_end, mask in enumerate([None, noise(queries, keys), noise(2, 1, keys) > 0, noise(queries, 1) > 0]):
        given = [x if x is None else guarded(x, at_end > 0) for x in (*arrays, mask)]
        check(*given, is_causal=is_causal)


@pytest.mark.parametrize("queries", [1, 9])
def test_views_and_broadcasts(queries):
    q, k, v = noise(2, 19, 3, 4, 10).transpose(2, 0, 3, 1, 4)
    q = q[:, :, :queries]
    check(q, k, v, scale=-0.4)
    check(q, noise(2, 4, 10, 19).swapaxes(2, 3), noise(4, 7, 19).swapaxes(1, 2))
    check(q[..., ::2], k[0, 0, ::-1, ::2], v[:1], noise(19, queries).T)
    check(q[0, 0], k, v, np.float32(1))
    check(q, k[:, :2], v[:, :2], noise(4, 1, 19), enable_gqa=True)
    check(q, k[:, :1], v[:, :1], noise(2, 1, queries, 19) > 0, enable_gqa=True, is_causal=True)


def test_scores_that_rise_and_masks_that_hide_whole_blocks():
    q, k, v = np.ones((6, 1), np.float32), np.arange(900, dtype=np.float32)[:, None], noise(900, 5)
    for scale in 1, -1, 2.0**-7, 2.0**20:
        check(q, k, v, scale=scale)
    check(q, k, v, np.arange(900) // 150 == np.arange(6)[:, None], scale=2.0**-7)


def test_threads_share_a_head(eager_threads):
    eager_threads(3)
    check(noise(100, 6), noise(70, 6), noise(70, 5), noise(100, 70), is_causal=True)


def test_a_long_sum_does_not_drift():
    v = np.full((100_000, 1), 0.1, np.float32)
    assert_allclose(ak.attention([[1]], v, v), [[0.1]], rtol=1e-5)


def test_a_query_that_sees_nothing_gives_zeros_and_nan_stays_in_its_row():
    q, k, v = [[1], [1], [np.nan]], [[1], [1]], [[2], [6]]
    seen = np.array([[True, False], [False, False], [True, True]])
    for mask in seen, np.float32(np.where(seen, 0, -np.inf)):
        assert_array_equal(ak.attention(q, k, v, mask), [[2], [0], [np.nan]])
    assert_array_equal(ak.attention(noise(2, 3), noise(0, 3), noise(0, 4)), np.zeros((2, 4)))
    assert ak.attention(noise(0, 3), noise(2, 3), noise(2, 4)).shape == (0, 4)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"key": np.zeros((2, 5, 3), np.float32)}, ValueError, "query, key and value must be"),
        ({"query": [1, 2, 3, 4]}, ValueError, "query, key and value must be"),
        ({"query": np.zeros((4, 3, 4), np.float32)}, ValueError, "must broadcast"),
        ({"query": np.zeros((3, 3, 4), np.float32), "enable_gqa": True}, ValueError, "divides"),
        ({"value": np.zeros((5, 4097), np.float32)}, ValueError, "4096"),
        ({"value": np.zeros((2, 5, 4))}, TypeError, "value must be float32"),
        ({"attn_mask": np.ones((3, 4), bool)}, ValueError, "attn_mask must broadcast"),
        ({"attn_mask": [1, 1, 1, 0, 0]}, TypeError, "attn_mask must be bool or float32"),
        ({"dropout_p": 0.1}, ValueError, "dropout_p"),
        ({"scale": "1"}, TypeError, "scale"),
    ],
)
def test_bad_attention(change, error, words):
    with pytest.raises(error, match=words):
        ak.attention(**{"query": noise(2, 3, 4), "key": noise(2, 5, 4), "value": noise(2, 5, 4)} | change)


@pytest.mark.parametrize("shape", [(1,), (7,), (16,), (3, 35), (1100,)])
def test_layer_norm(shape):
    x, weight, bias = noise(2, 3, *shape) + 2, noise(*shape), noise(*shape)
    wide, axes = x.astype(np.float64), tuple(range(2, x.ndim))
    plain = (wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + 0.01)
    for w, b in (None, None), (weight, None), (None, bias), (guarded(weight, True), guarded(bias, True)):
        wanted = plain * (1 if w is None else w) + (0 if b is None else b)
        assert_allclose(ak.layer_norm(x, shape, w, b, 0.01), wanted, rtol=0, atol=2e-6 * np.abs(wanted).max())


def test_bad_layer_norm():
    x = noise(2, 3)
    for arguments, words in [
        ((2,), "normalized_shape"),
        (((),), "normalized_shape"),
        ((3, noise(1, 3)), "weight must have shape"),
        ((3, None, noise(2)), "bias must have shape"),
        ((3, None, None, -1), "eps"),
    ]:
        with pytest.raises(ValueError, match=words):
            ak.layer_norm(x, *arguments)
