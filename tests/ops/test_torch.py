"""The package, and the references too, against PyTorch in float64."""

import random

import numpy as np
import pytest
import reference
from random_calls import GENERATORS
from support import assert_same_bits, noise

import armkernels as ak

pytestmark = pytest.mark.peers

CASES = 300


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def flat_padding(padding):
    (top, bottom), (left, right) = padding
    return left, right, top, bottom


def epilogue(f, z, residual=None, activation=None):
    z = z if residual is None else z + residual
    name, *parameters = activation if isinstance(activation, tuple) else [activation]
    if name == "prelu":
        return f.prelu(z, z.new_tensor(parameters[0]))
    if name in ("clip", "tanh", "sigmoid"):
        return getattr(z, name)(*parameters)
    return getattr(f, name)(z, *parameters) if name else z


def conv2d(
    f, x, weight, bias, padding, padding_mode, groups, dilation, stride=(1, 1), algorithm=None, **rest
):
    sides = reference.sides(padding, x.shape[2:], weight.shape[2:], stride, dilation)
    if padding_mode == "reflect" and any(max(p) >= n for p, n in zip(sides, x.shape[2:], strict=True)):
        return None
    x = f.pad(x, flat_padding(sides), {"edge": "replicate"}.get(padding_mode, padding_mode))
    return epilogue(f, f.conv2d(x, weight, bias, stride, 0, dilation, groups), **rest)


def conv_transpose2d(f, x, weight, bias, stride, padding, output_padding, groups, dilation, **rest):
    if np.ndim(padding) == 2:
        return None
    return epilogue(
        f, f.conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation), **rest
    )


def linear(f, x, weight, bias, activation):
    z = f.linear(x, weight, bias)
    return epilogue(f, z.reshape(-1, len(weight)), activation=activation).reshape(z.shape)


def pool(name):
    def run(f, x, padding, **options):
        expressible = not isinstance(padding, str) and np.ndim(padding) < 2
        return getattr(f, name)(x, padding=padding, **options) if expressible else None

    return run


def resize2d(f, x, size, mode="nearest", align_corners=None):
    return f.interpolate(x.float() if mode == "nearest" else x, size, mode=mode, align_corners=align_corners)


# Each takes torch.nn.functional and a call's arguments, and returns None if PyTorch cannot express them.
COUNTERPARTS = {
    "conv2d": conv2d,
    "conv_transpose2d": conv_transpose2d,
    "linear": linear,
    "matmul": lambda f, a, b: a @ b,
    "max_pool2d": pool("max_pool2d"),
    "avg_pool2d": pool("avg_pool2d"),
    "global_avg_pool2d": lambda f, x: f.adaptive_avg_pool2d(x, 1),
    "resize2d": resize2d,
}


@pytest.mark.parametrize("name", COUNTERPARTS)
def test_random_arguments(torch, name):
    r, ran = random.Random(name), 0
    for _ in range(4 * CASES):
        call = GENERATORS[name](r)
        arguments = dict(call.arguments)
        layout = arguments.pop("layout", None)
        for key, array in call.arrays().items():
            is_image = layout and key in ("x", "residual")
            arguments[key] = torch.tensor(
                reference.f64(reference.to_nchw(array, layout) if is_image else array)
            )
        theirs = COUNTERPARTS[name](torch.nn.functional, **arguments)
        if theirs is not None:
            expected = reference.from_nchw(theirs.numpy(), layout) if layout else theirs.numpy()
            np.testing.assert_allclose(call.expected(), expected, rtol=1e-7, atol=1e-11, err_msg=repr(call))
            call.check(expected=expected)
            ran += 1
        if ran == CASES:
            break
    assert ran == CASES


def test_nearest_picks_the_same_pixels_at_every_ratio(torch):
    for old in range(1, 100):
        x = np.arange(old, dtype=np.float32).reshape(1, 1, 1, old)
        for new in range(1, 100):
            theirs = torch.nn.functional.interpolate(torch.from_numpy(x), (1, new))
            assert_same_bits(ak.resize2d(x, (1, new)), theirs.numpy())


def test_a_module_with_its_batch_norm_folded_in(torch):
    torch.manual_seed(0)
    conv, norm = torch.nn.Conv2d(4, 6, 3, padding=1), torch.nn.BatchNorm2d(6).eval()
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        torch.nn.init.uniform_(tensor, 0.5, 2)
    x = torch.from_numpy(noise(2, 4, 5, 5)).to(memory_format=torch.channels_last)
    statistics = {
        "mean": norm.running_mean,
        "var": norm.running_var,
        "gamma": norm.weight.data,
        "beta": norm.bias.data,
    }
    layer = ak.Conv2d(*ak.fold_batch_norm(**conv.state_dict(), **statistics), padding=1, algorithm="direct")
    np.testing.assert_allclose(layer(x), norm(conv(x)).detach(), rtol=0, atol=1e-5)
