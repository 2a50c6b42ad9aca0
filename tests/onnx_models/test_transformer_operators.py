"""Attention and the operators of ONNX Runtime's optimiser, against that engine."""

import numpy as np
import pytest
from graphs import floats, model, node, refusal, runtime_outputs
from onnx import helper
from support import noise

import armkernels as ak
from armkernels._graph.compiled import Compiled


def of_microsoft(name, inputs, outputs, attributes):
    """`inputs` has a shape, an array or None for each. Returns the model and its arrays."""
    arrays = {f"x{i}": noise(*x) if type(x) is tuple else x for i, x in enumerate(inputs) if x is not None}
    names = " ".join("-" if x is None else f"x{i}" for i, x in enumerate(inputs))
    domain = "" if name == "SimplifiedLayerNormalization" else "com.microsoft"
    proto = model(node(name, names, outputs, domain=domain, **attributes), arrays, outputs.replace("-", ""))
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto, list(arrays.values())


X, ROW, PAST, TABLE = (2, 5, 8), (8,), (2, 2, 3, 4), (9, 8)
IDS = np.int32([[1, 8, 0, 3, 3], [2, 2, 7, 5, 0]])
FLAGS = np.int32([[1, 1, 1, 1, 0], [1, 1, 0, 0, 0]])
HEADS = {"num_heads": 2}
BYTES = np.uint8(np.arange(80).reshape(X) * 7 % 50), np.int8(np.arange(192).reshape(8, 24) * 5 % 41 - 20)
QUANTISED = *BYTES, (24,), np.array(0.02, np.float32), np.array(0.03, np.float32)
CASES = [
    ("Gelu", [X], "y", {}),
    ("BiasGelu", [X, ROW], "y", {}),
    ("FastGelu", [X, ROW], "y", {}),
    ("QuickGelu", [X], "y", {}),
    ("FusedMatMul", [X, X], "y", {"transB": 1, "alpha": 0.3}),
    ("FusedMatMul", [(3, 2, 4, 5), (3, 2, 4, 6)], "y", {"transA": 1, "transBatchA": 1, "transBatchB": 1}),
    ("FusedGemm", [TABLE, TABLE, (9,)], "y", {"transB": 1, "activation": "Relu"}),
    ("FusedGemm", [TABLE, TABLE], "y", {"transA": 1, "activation": "LeakyRelu", "activation_alpha": 0.2}),
    ("SimplifiedLayerNormalization", [X, ROW], "y", {"epsilon": 0.1}),
    ("SkipLayerNormalization", [X, X, ROW, ROW, ROW], "y - - sum", {}),
    ("SkipLayerNormalization", [X, (5, 8), ROW], "y", {"epsilon": 0.1}),
    ("SkipSimplifiedLayerNormalization", [X, X, ROW, ROW], "y - - sum", {}),
    ("EmbedLayerNormalization", [IDS, FLAGS, TABLE, TABLE, TABLE, ROW, ROW, FLAGS], "y ends sum", {}),
    ("EmbedLayerNormalization", [IDS, None, TABLE, TABLE, None, ROW, ROW, None, IDS[:1]], "y ends", {}),
    ("Attention", [X, (8, 24), (24,), FLAGS], "y", HEADS),
    ("Attention", [X, (8, 24), (24,), FLAGS * 0], "y", HEADS | {"mask_filter_value": -3.0}),
    ("Attention", [X, (8, 20), (20,), np.int32([4, 2])], "y", HEADS | {"qkv_hidden_sizes": [8, 8, 4]}),
    ("Attention", [X, (8, 24), (24,), np.int32([4, 5, 1, 2]), None, (1, 2, 5, 5)], "y", HEADS),
    ("Attention", [X, (8, 24), (24,), None, (2, *PAST)], "y present", HEADS | {"unidirectional": 1}),
    ("QAttention", [*QUANTISED, FLAGS, np.array(3, np.uint8), np.array(-2, np.int8)], "y", HEADS),
    ("QAttention", [*QUANTISED, None, None, None, (2, *PAST)], "y present", HEADS | {"unidirectional": 1}),
    ("MultiHeadAttention", [X, X, X, (24,), FLAGS, (2, 1, 5, 5)], "y", HEADS | {"scale": 0.2}),
    ("MultiHeadAttention", [X, X, X, None, np.int32(noise(2, 5, 5) > -1)], "y", HEADS),
    ("MultiHeadAttention", [X, PAST, PAST, (24,)], "y", HEADS),
    ("MultiHeadAttention", [X, X, X, None, None, None, PAST, PAST], "y k v", HEADS | {"unidirectional": 1}),
    ("RotaryEmbedding", [X, np.int64([3]), (9, 2), (9, 2)], "y", {}),
    ("RotaryEmbedding", [(2, 3, 5, 4), np.int64(IDS), (9, 2), (9, 2)], "y", {"interleaved": 1}),
    ("RotaryEmbedding", [X, np.int64(IDS), (9, 1), (9, 1)], "y", HEADS | {"rotary_embedding_dim": 2}),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_the_optimisers_operators(case):
    proto, arrays = of_microsoft(*case)
    expected, results = runtime_outputs(proto, *arrays), ak.load(proto)(*arrays)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


def test_what_is_not_supported_is_refused():
    assert "training" in refusal(of_microsoft("SkipLayerNormalization", [X, X, ROW], "y mean", {})[0])
    assert "do_rotary" in refusal(of_microsoft("Attention", [X, (8, 24)], "y", HEADS | {"do_rotary": 1})[0])
    proto, arrays = of_microsoft("MultiHeadAttention", [X, X, X], "y", {"num_heads": 3})
    with pytest.raises(ValueError, match="3 heads"):
        ak.load(proto)(*arrays)


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_query_that_sees_no_key_gives_zero(precision, dtype):
    ones, v = np.ones((1, 1, 2, 1), dtype), floats(2, 6, shape=(1, 1, 2, 1)).astype(dtype)
    seen = np.array([[True, False], [False, False]])
    for mask in seen, np.where(seen, 0, -np.inf).astype(dtype):
        proto = model(node("Attention", "q q v mask"), {"q": ones, "v": v, "mask": mask}, opset=23)
        assert ak.load(proto, precision=precision)(ones, v, mask).ravel().tolist() == [2, 0]


def test_a_growing_cache_needs_no_new_program(monkeypatch):
    cache = [1, 2, "past", 8]
    inputs = {"q": [1, 1, 32], "k": [1, 1, 16], "old_k": cache, "old_v": cache}
    attend = node("Attention", "q k k - old_k old_v", "y ks vs", is_causal=1, q_num_heads=4, kv_num_heads=2)
    proto = model(attend, inputs, "y ks vs", opset=23)
    network, builds, build = ak.load(proto), [], Compiled._build
    monkeypatch.setattr(Compiled, "_build", lambda *arguments: builds.append(1) or build(*arguments))
    counts = []
    for past in 5, 6, 7, 40, 300:
        arrays = noise(1, 1, 32), noise(1, 1, 16), noise(1, 2, past, 8), noise(1, 2, past, 8)
        for result, wanted in zip(network(*arrays), runtime_outputs(proto, *arrays), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=0, atol=2e-6)
        counts.append(len(builds))
    assert counts[-1] == counts[0] > 0
    assert "numpy" not in [step.algorithm for step in network.plan(*arrays).steps]
