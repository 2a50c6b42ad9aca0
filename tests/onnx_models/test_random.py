"""The random operators, against the moments of their distributions."""

import concurrent.futures

import numpy as np
import pytest
from graphs import model, node, runtime_outputs
from support import run_script

import armkernels as ak

X = np.full((100, 100), 0.25, np.float32)
X[:, 0] = 1
CASES = [
    ("RandomNormal", "", {"shape": [100, 100], "mean": 3.0, "scale": 2.0}),
    ("RandomUniform", "", {"shape": [100, 100], "low": -1.0, "high": 5.0, "dtype": 11}),
    ("RandomNormalLike", "x", {"dtype": 11}),
    ("RandomUniformLike", "w", {}),
    ("Bernoulli", "w", {}),
    ("Multinomial", "x", {"sample_size": 90}),
]


@pytest.mark.parametrize(("operator", "inputs", "attributes"), CASES)
def test_draws(operator, inputs, attributes):
    proto = model(node(operator, inputs, seed=1.5, **attributes), {"x": X}, opset=15, w=X)
    network, again = ak.load(proto), ak.load(proto)
    first, second, (expected,) = network(X), network(X), runtime_outputs(proto, X)
    assert (first.shape, first.dtype) == (expected.shape, expected.dtype)
    if operator == "Bernoulli":  # ONNX's own expansion, which ONNX Runtime uses, has the chances inverted
        expected = np.arange(400) < 400 * X.mean()
    assert abs(first.mean() - expected.mean()) < 0.06 * expected.std()
    assert first.std() == pytest.approx(expected.std(), rel=0.05)
    assert (first != second).any()
    assert (again(X) == first).all() and (again(X) == second).all()


def two_draws(**seed):
    nodes = [node("RandomNormal", "", name, shape=[4], **seed) for name in "ab"]
    return model([*nodes, node("Sub", "a b")], {}, "y a")


def test_nodes_and_networks_without_seeds_differ():
    difference, draw = ak.load(two_draws())()
    assert difference.any() and (draw != ak.load(two_draws())()[1]).any()


@pytest.mark.parametrize("seed", [{}, {"seed": 0.0}])
def test_threads_and_forked_children_draw_afresh(tmp_path, seed):
    network = ak.load(two_draws(**seed))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: network()[1].tobytes(), range(100)))) == 100
    (tmp_path / "m").write_bytes(two_draws(**seed).SerializeToString())
    script = f"""
        import os, armkernels as ak
        network = ak.load({str(tmp_path / "m")!r})
        network()
        for _ in range(2):
            if os.fork() == 0:
                print(network()[1].tobytes().hex(), flush=True)
                os._exit(0)
            os.wait()
        print(network()[1].tobytes().hex())
    """
    assert len(set(run_script(script))) == 3
