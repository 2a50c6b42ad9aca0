"""The recurrent kernel, against the NumPy recurrence, which tests/onnx_models holds to ONNX Runtime."""

import numpy as np
import pytest

from armkernels._model.operators.cells import BACKWARDS, Cell, recur
from armkernels._ops.operation import apply
from armkernels._ops.recurrence import GRU, LSTM, RNN, Recurrence
from armkernels._weights.weight import Weight


@pytest.mark.parametrize(
    ("units", "samples", "direction"), [(1, 1, "forward"), (13, 11, "reverse"), (50, 5, "bidirectional")]
)
@pytest.mark.parametrize(
    ("gates", "terms", "options"),
    [
        (RNN, 0, {}),
        (GRU, 0, {}),
        (GRU, 1, {"linear_before_reset": True}),
        (LSTM, 0, {}),
        (LSTM, 3, {"input_forget": True, "clip": 0.7}),
    ],
)
def test_against_numpy(gates, terms, options, units, samples, direction, eager_threads):
    rng, ways = np.random.default_rng(0), len(BACKWARDS[direction])

    def noise(*shape):
        return rng.uniform(-1, 1, shape).astype("f")

    products, weight = noise(9, samples, ways, gates * units), noise(ways, gates * units, units) / units**0.5
    terms = noise(ways, terms * units) if terms else None
    optional = {name: noise(samples, ways, units) for name in ("initial_h", "initial_c")}
    optional["lengths"] = (np.arange(samples, dtype=np.int32) * 7 + 9) % 10
    cell = Cell(gates, direction, (), (), (), **{"clip": None} | options)
    wanted = recur(cell, products.astype("d"), weight.astype("d"), terms, **optional)
    operation = Recurrence(Weight.of(weight), terms, tuple(optional), direction != "forward", **options)
    results = []
    for threads in 1, 4:
        eager_threads(threads)
        results.append(apply(operation, {"x": products, **optional}))
    np.testing.assert_allclose(results[0], wanted, rtol=1e-5, atol=2e-6)
    np.testing.assert_array_equal(*results)
