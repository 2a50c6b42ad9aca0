"""The kernels in plain float64 NumPy, sharing nothing with the package.

Each function takes the arguments of its namesake; a layer and its call are one function.
"""

import functools
import math
import operator

import numpy as np

# --- Arguments ---


def f64(array):
    return np.asarray(array).astype(np.float64, casting="same_kind")


def pair(value):
    first, second = value if np.ndim(value) else (value, value)
    return operator.index(first), operator.index(second)


def sides(padding, size=None, kernel=None, stride=(1, 1), dilation=(1, 1)):
    """Return any form of padding as ((top, bottom), (left, right))."""
    if isinstance(padding, str):
        spans = zip(size, kernel, stride, dilation, strict=True)
        same = [max(0, (-(-n // s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in spans]
        return tuple((total // 2, total - total // 2) for total in {"same": same, "valid": (0, 0)}[padding])
    vertical, horizontal = padding if isinstance(padding, tuple | list) or np.ndim(padding) else pair(padding)
    return pair(vertical), pair(horizontal)


def to_nchw(x, layout):
    return np.moveaxis(x, {"NCHW": -3, "NHWC": -1}[layout], -3)


def from_nchw(x, layout):
    return np.moveaxis(x, -3, {"NCHW": -3, "NHWC": -1}[layout])


def on_images(function):
    """Give a function of float64 NCHW batches both layouts and single images."""

    @functools.wraps(function)
    def wrapper(x, *args, layout="NCHW", **options):
        batch = np.s_[None] if np.ndim(x) == 3 else np.s_[...]
        if options.get("residual") is not None:
            options["residual"] = to_nchw(f64(options["residual"]), layout)[batch]
        y = from_nchw(function(to_nchw(f64(x), layout)[batch], *args, **options), layout)
        return y[0] if np.ndim(x) == 3 else y

    return wrapper


# --- The epilogue ---

ACTIVATIONS = {
    None: lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "relu6": lambda z: np.clip(z, 0, 6),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "log": np.log,
    "silu": lambda z: z / (1 + np.exp(-z)),
    "hardswish": lambda z: z * np.clip(z / 6 + 0.5, 0, 1),
    "hardsigmoid": lambda z: np.clip(z / 6 + 0.5, 0, 1),
    "gelu": lambda z: z / 2 * np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2)),
    "leaky_relu": lambda z, slope: np.where(z < 0, z * slope, z),
    "prelu": lambda z, slopes: np.where(z < 0, z * per_channel(slopes, z), z),
    "clip": np.clip,
}


def per_channel(values, z):
    """Shape a scalar, (C,) or (N, C) to broadcast against `z`, whose channels are axis 1."""
    values = f64(values)
    return values.reshape(values.shape + (1,) * (z.ndim - 2))


def epilogue(z, bias=None, residual=None, activation=None):
    if bias is not None:
        z = z + per_channel(bias, z)
    if residual is not None:
        z = z + f64(residual)
    name, *parameters = activation if isinstance(activation, tuple | list) else [activation]
    with np.errstate(all="ignore"):
        return ACTIVATIONS[name](z, *parameters)


# --- Windows ---


def source_index(position, size, mode):
    """Map positions on a padded axis to the unpadded one. `size` stands for the constant."""
    if mode == "reflect":
        period = max(1, 2 * size - 2)
        return np.minimum(position % period, -position % period).astype(np.intp)
    inside = np.minimum(np.maximum(position, 0), size - 1)
    return {"edge": inside, "constant": np.where(inside == position, inside, size)}[mode].astype(np.intp)


def gather(x, rows, columns, mode="constant", value=0):
    """Read the last two axes of `x` at positions that may lie in the padding."""
    *lead, height, width = x.shape
    extended = np.full((*lead, height + 1, width + 1), value, x.dtype)
    extended[..., :height, :width] = x
    return extended.take(source_index(rows, height, mode), -2).take(source_index(columns, width, mode), -1)


def windows(x, output, kernel, stride, padding, dilation=(1, 1), mode="constant", value=0):
    """Return every window of a batch as (N, C, kh, kw, output height, output width)."""
    rows, columns = (
        np.arange(k, dtype=np.int64)[:, None] * d + np.arange(n, dtype=np.int64) * s - before
        for n, k, s, d, (before, _) in zip(output, kernel, stride, dilation, padding, strict=True)
    )
    return gather(x, rows, columns, mode, value).swapaxes(3, 4)


# --- Convolution and products ---


def conv_output_size(size, kernel_size, *, stride=1, padding=0, dilation=1):
    geometry = pair(size), pair(kernel_size), pair(stride), pair(dilation)
    axes = zip(*geometry, sides(padding, *geometry), strict=True)
    return tuple((n + sum(p) - (k - 1) * d - 1) // s + 1 for n, k, s, d, p in axes)


@on_images
def conv2d(
    x, weight, bias=None, *, stride=1, padding=0, dilation=1, groups=1, padding_mode="constant",
    activation=None, algorithm="auto", residual=None,
):  # fmt: skip
    weight, stride, dilation = f64(weight), pair(stride), pair(dilation)
    kernel, depth = weight.shape[2:], weight[0].size
    padding = sides(padding, x.shape[2:], kernel, stride, dilation)
    height, width = conv_output_size(x.shape[2:], kernel, stride=stride, padding=padding, dilation=dilation)
    patches = windows(x, (height, width), kernel, stride, padding, dilation, padding_mode)
    z = weight.reshape(groups, -1, depth) @ patches.reshape(len(x), groups, depth, height * width)
    return epilogue(z.reshape(len(x), len(weight), height, width), bias, residual, activation)


@on_images
def conv_transpose2d(
    x, weight, bias=None, *, stride=1, padding=0, output_padding=0, dilation=1, groups=1,
    activation=None, residual=None,
):  # fmt: skip
    weight, (n, c, h, w) = f64(weight), x.shape
    (sh, sw), (dh, dw), (eh, ew) = pair(stride), pair(dilation), pair(output_padding)
    _, k, kh, kw = weight.shape
    taps = weight.reshape(groups, c // groups, -1).swapaxes(1, 2) @ x.reshape(n, groups, c // groups, h * w)
    taps = taps.reshape(n, groups * k, kh, kw, h, w)
    height, width = (h - 1) * sh + (kh - 1) * dh + 1 + eh, (w - 1) * sw + (kw - 1) * dw + 1 + ew
    z = np.zeros((n, groups * k, height, width))
    for i, j in np.ndindex(kh, kw):
        z[:, :, i * dh :: sh, j * dw :: sw][:, :, :h, :w] += taps[:, :, i, j]
    (top, bottom), (left, right) = sides(padding)
    return epilogue(z[:, :, top : height - bottom, left : width - right], bias, residual, activation)


def matmul(a, b):
    return f64(a) @ f64(b)


def softmax(x, axis=-1):
    powers = np.exp(f64(x) - f64(x).max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def linear(x, weight, bias=None, *, activation=None):
    z = f64(x) @ f64(weight).T
    return epilogue(z.reshape(-1, z.shape[-1]), bias, None, activation).reshape(z.shape)


# --- Moving data ---


def transpose(x, axes=None):
    return np.transpose(x, axes)


def pad2d(x, padding, *, mode="constant", value=0, layout="NCHW"):
    x = np.asarray(x)
    if layout != "NCHW":
        return from_nchw(pad2d(to_nchw(x, layout), padding, mode=mode, value=value), layout)
    rows, columns = (np.arange(-a, n + b) for n, (a, b) in zip(x.shape[-2:], sides(padding), strict=True))
    return gather(x, rows, columns, mode, value if mode == "constant" else 0)


def scale_add(x, scale=None, bias=None, *, residual=None, activation=None, layout="NCHW"):
    @on_images
    def apply(z, residual):
        scales, biases = (v if np.ndim(v) < 3 else f64(v).reshape(-1, z.shape[1]) for v in (scale, bias))
        return epilogue(z if scale is None else z * per_channel(scales, z), biases, residual, activation)

    if np.ndim(x) == 2:
        return apply.__wrapped__(f64(x), residual)
    return apply(x, residual=residual, layout=layout)


def expand_bias(bias, shape, *, axis=1):
    y = np.empty(shape, np.float32)
    np.moveaxis(y, axis, -1)[...] = bias
    return y


def from_image(frame, *, scale=1 / 255, mean=0, std=1, swap_rb=False, layout="NCHW"):
    pixels = np.atleast_3d(f64(frame))[..., :3]
    y = ((pixels[..., ::-1] if swap_rb else pixels) * f64(scale) - f64(mean)) / f64(std)
    return from_nchw(to_nchw(y if y.ndim == 4 else y[None], "NHWC"), layout)


# --- Pooling and resizing ---


def pool_geometry(size, kernel_size, stride, padding, ceil_mode):
    """Return the output size, kernel, stride and padding, as `windows` takes them."""
    kernel = pair(kernel_size)
    stride = kernel if stride is None else pair(stride)
    padding = sides(padding, size, kernel, stride)
    output = []
    for n, k, s, (before, after) in zip(size, kernel, stride, padding, strict=True):
        last = (n + before + after - k + (s - 1 if ceil_mode else 0)) // s
        output.append(last if last * s >= n + before else last + 1)  # none starts beyond the image
    return output, kernel, stride, padding


@on_images
def max_pool2d(x, kernel_size, *, stride=None, padding=0, ceil_mode=False):
    geometry = pool_geometry(x.shape[2:], kernel_size, stride, padding, ceil_mode)
    return windows(x, *geometry, value=-np.inf).max(axis=(2, 3))


@on_images
def avg_pool2d(x, kernel_size, *, stride=None, padding=0, ceil_mode=False, count_include_pad=True):
    *geometry, padding = pool_geometry(x.shape[2:], kernel_size, stride, padding, ceil_mode)
    counted = pad2d(np.ones((1, 1, *x.shape[2:])), padding, value=bool(count_include_pad))
    return windows(x, *geometry, padding).sum((2, 3)) / windows(counted, *geometry, sides(0)).sum((2, 3))


@on_images
def global_avg_pool2d(x):
    return x.mean(axis=(2, 3), keepdims=True)


@on_images
def resize2d(x, size, *, mode="nearest", align_corners=False):
    for axis, new in zip((2, 3), pair(size), strict=True):
        old, i = x.shape[axis], np.arange(new)
        if {"nearest": True, "bilinear": False}[mode]:
            at = i.astype(np.float32) * (np.float32(old) / np.float32(new))  # PyTorch rounds so
            x = x.take(at.astype(np.intp), axis, mode="clip")
        else:
            at = i * (old - 1) / max(1, new - 1) if align_corners else (i + 0.5) * old / new - 0.5
            share = np.maximum(0, 1 - np.abs(np.clip(at, 0, old - 1) - np.arange(old)[:, None]))
            x = (x.swapaxes(axis, 3) @ share).swapaxes(axis, 3)
    return x
