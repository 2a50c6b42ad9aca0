"""A broadcast array is a view with zero strides, which every operation must be able to read."""

import itertools

import numpy as np
import pytest

import armkernels as ak

SHAPE = 2, 8, 6, 20
WEIGHTS = np.random.default_rng(0).standard_normal((8, 20, 20), np.float32)
CONSUMERS = {
    "itself": lambda x: x,
    "arithmetic": lambda x: np.tanh(x * x + 1),
    "reshape": lambda x: x.reshape(16, -1) + 1,
    "shuffle": lambda x: x.transpose(0, 2, 1, 3).reshape(2, 6, 8, 4, 5) + 1,
    "concatenate": lambda x: np.concatenate([x, x + 1], 1),
    "product": lambda x: x @ x.transpose(0, 1, 3, 2),
    "other product": lambda x: x.transpose(0, 1, 3, 2) @ x,
    "weights": lambda x: x @ WEIGHTS[0],
    "stacked weights": lambda x: x @ WEIGHTS,
    "mean": lambda x: [x.mean(axes) for axes in (0, 1, 2, 3, (2, 3), (0, 1))],
    "max": lambda x: [x.max(axes) for axes in (0, 1, 2, 3, (2, 3), (0, 1))],
    "softmax": lambda x: [ak.softmax(x, axis) for axis in range(4)],
    "pad": lambda x: [ak.pad2d(x, 1, mode="reflect", layout=layout) for layout in ("NCHW", "NHWC")],
    "resize": lambda x: [ak.resize2d(x, (9, 9), layout=layout) for layout in ("NCHW", "NHWC")],
    "pool": lambda x: [ak.max_pool2d(x, 2), ak.avg_pool2d(x, 3, layout="NHWC"), ak.global_avg_pool2d(x)],
    "conv": lambda x: ak.conv2d(x, WEIGHTS[:, :8, :9].reshape(8, 8, 3, 3), padding=1),
    "pointwise": lambda x: ak.conv2d(x, WEIGHTS[:, :8, :1, None]),
    "depthwise": lambda x: ak.conv2d(x, WEIGHTS[:, None, :3, :3], groups=8),
    "transposed": lambda x: ak.ConvTranspose2d(WEIGHTS[:, :8, :4].reshape(8, 8, 2, 2), stride=2)(x),
    "residual": lambda x: ak.conv2d(x * 2, WEIGHTS[:, :8, :1, None]) + x,
}


@pytest.mark.parametrize("name", CONSUMERS)
def test_every_operation_reads_zero_strides(name):
    consume, rng = CONSUMERS[name], np.random.default_rng(1)
    for shape in itertools.product(*[(1, size) for size in SHAPE]):
        for order in (0, 1, 2, 3), (0, 2, 3, 1):
            back = np.argsort(order).tolist()
            x = rng.standard_normal(shape, np.float32).transpose(order).copy()
            found = ak.compile(lambda x, back=back: consume(np.broadcast_to(x.transpose(back), SHAPE)))(x)
            expected = consume(np.broadcast_to(x.transpose(back), SHAPE).copy())
            for a, b in zip(
                *[y if isinstance(y, list | tuple) else [y] for y in (found, expected)], strict=True
            ):
                np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4, err_msg=f"{shape} {order}")
