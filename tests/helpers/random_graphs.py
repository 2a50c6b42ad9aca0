"""Seeded random networks, as ordinary functions of layers and NumPy. Given float64, they are all NumPy."""

import math

import numpy as np
import reference

import armkernels as ak
from armkernels._model.operators.quantised import dequantise, qlinear_conv, quantise

ACTIVATIONS = [None, None, "relu", "relu6", "silu", "tanh", "hardswish", "hardsigmoid", ("leaky_relu", 0.1)]


def by_dtype(ours, exact):
    return lambda x, *args, **options: (exact if x.dtype == np.float64 else ours)(x, *args, **options)


def layer_of(kind, exact, *weights, **options):
    return by_dtype(
        kind(*weights, **options), lambda x, **residual: exact(x, *weights, **options, **residual)
    )


avg_pool2d = by_dtype(ak.avg_pool2d, reference.avg_pool2d)
global_avg_pool2d = by_dtype(ak.global_avg_pool2d, reference.global_avg_pool2d)
max_pool2d = by_dtype(ak.max_pool2d, reference.max_pool2d)
pad2d = by_dtype(ak.pad2d, reference.pad2d)
resize2d = by_dtype(ak.resize2d, reference.resize2d)
scale_add = by_dtype(ak.scale_add, reference.scale_add)
softmax = by_dtype(ak.softmax, reference.softmax)
transpose = by_dtype(ak.transpose, reference.transpose)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def layer_norm(x, axis):
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis, keepdims=True) + 0.5)


def spelled_softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


POINTWISE = [
    lambda x: np.maximum(x, 0),
    lambda x: np.minimum(0.5, x),
    lambda x: np.clip(x, -1, 2),
    lambda x: x * sigmoid(x),
    lambda x: x / (1 + np.exp(-1.5 * x)),
    lambda x: x * np.clip(x + 3, 0, 6) / 6,
    lambda x: np.clip(x / 6 + 0.5, 0, 1) * x,
    lambda x: x * np.clip(x + 2, 0, 6) / 6,  # nearly hard-swish
    lambda x: x * np.clip(x * 0.2 + 0.5, 0, 1),
    lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    lambda x: np.where(x > 0, x, 0.2 * x),
    lambda x: 1 - x,
    lambda x: -x * 0.5 + 0.25,
    np.tanh,
    np.abs,
    sigmoid,
]


class RandomGraph:
    """Each step is a function of the values so far. `x` is an input that suits it."""

    def __init__(self, seed, *, size=13, steps=9, chains=False):
        self.rng = np.random.default_rng(seed)
        self.layout = self.pick("NCHW", "NHWC")
        self.c, self.h, self.w = map(self.layout.index, "CHW")
        shape = self.shape(self.pick(1, 1, 2), self.channels(), *self.rng.integers(1, size + 1, 2))
        self.x = self.noise(*shape)
        self.values, self.steps = [self.x], []
        kinds = [self.conv] * 5 + [self.pool, self.affine, self.pointwise, self.binary] * 2
        if not chains:
            kinds += [self.join, self.join, self.split, self.pad, self.resize, self.gate, self.shuffle]
            kinds += [self.normalise, self.transposed, self.linear, self.swap, self.attend]
        while len(self.steps) < steps:
            i = -1 if self.rng.random() < 0.75 else self.rng.integers(len(self.values))
            self.add(self.pick(*kinds), int(i) % len(self.values))
        self.outputs = [
            len(self.values) - 1,
            *self.rng.integers(len(self.values), size=self.pick(0, 0, 1, 2)),
        ]

    def __call__(self, x):
        values = [x]
        for step in self.steps:
            values.append(step(values))
        return tuple(values[i] for i in self.outputs)

    def in_numpy(self, x):
        return [y.astype(np.float32) for y in self(x.astype(np.float64))]

    def add(self, kind, i):
        if step := kind(i, self.values[i].shape):
            value = step(self.values)
            if value.size < 200_000 and np.abs(value).max() < 100:
                self.steps.append(step)
                self.values.append(value)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def channels(self):
        return self.pick(1, 2, 3, 4, 6, 8, 16, 17, 24, 40, 72)

    def shape(self, n, c, h, w):
        return tuple(map(int, (n, c, h, w) if self.layout == "NCHW" else (n, h, w, c)))

    def noise(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def weights(self, *shape):
        return self.noise(*shape) / np.float32(math.sqrt(math.prod(shape[1:])))

    def alike(self, shape, ignored=None):
        """Some value whose shape is `shape`, but for one axis."""
        same = [
            j
            for j, value in enumerate(self.values)
            if all(
                a == b or axis == ignored for axis, (a, b) in enumerate(zip(shape, value.shape, strict=True))
            )
        ]
        return self.pick(*same)

    def conv(self, i, shape):
        channels, kernel = shape[self.c], self.pick((1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (2, 3))
        groups = self.pick(1, 1, 1, channels, channels, math.gcd(channels, 2))
        filters = self.pick(channels, self.channels()) if groups == 1 else channels * self.pick(1, 1, 1, 2)
        dilation = self.pick(1, 1, 1, 2)
        padding = self.pick("same", "same", self.rng.integers(0, 3, (2, 2)).tolist())
        if padding != "same" and any(
            shape[axis] + sum(pad) <= (k - 1) * dilation
            for axis, pad, k in zip((self.h, self.w), padding, kernel, strict=True)
        ):
            return None
        layer = layer_of(
            ak.Conv2d,
            reference.conv2d,
            self.weights(filters, channels // groups, *kernel),
            self.pick(None, self.noise(filters)),
            stride=self.pick(1, 1, 1, 2, (1, 2)),
            padding=padding,
            dilation=dilation,
            groups=groups,
            padding_mode=self.pick(*["constant"] * 6, "edge", "reflect"),
            activation=self.pick(*ACTIVATIONS, ("prelu", self.noise(filters))),
            layout=self.layout,
        )
        result = layer(self.values[i]).shape
        same = [j for j, value in enumerate(self.values) if value.shape == result]
        if same and self.pick(False, True):
            j = self.pick(*same)
            return lambda v: layer(v[i], residual=v[j])
        return lambda v: layer(v[i])

    def transposed(self, i, shape):
        weight, options = self.weights(shape[self.c], self.channels(), *[self.pick(2, 3)] * 2), {"stride": 2}
        layer = layer_of(
            ak.ConvTranspose2d,
            reference.conv_transpose2d,
            weight / 2,
            activation=self.pick(*ACTIVATIONS),
            layout=self.layout,
            **options,
        )
        return lambda v: layer(v[i])

    def linear(self, i, shape):
        weight = self.weights(self.pick(shape[-1], 5), shape[-1])
        layer = layer_of(ak.Linear, reference.linear, weight, self.noise(len(weight)))
        return self.pick(lambda v: layer(v[i]), lambda v: v[i] @ weight.T)

    def attend(self, i, shape):
        return lambda v: softmax(v[i] @ v[i].swapaxes(2, 3) / v[i].shape[-1]) @ v[i]

    def pool(self, i, shape):
        function, kernel = self.pick(max_pool2d, avg_pool2d), self.pick(2, 3, 5)
        options = {"stride": self.pick(1, 2), "padding": kernel // 2, "ceil_mode": self.pick(False, True)}
        if function is avg_pool2d:
            options["count_include_pad"] = self.pick(False, True)
        return lambda v: function(v[i], kernel, layout=self.layout, **options)

    def resize(self, i, shape):
        size = self.pick((2 * shape[self.h], 2 * shape[self.w]), (shape[self.h] + 1, 3))
        mode = self.pick("nearest", "bilinear")
        return lambda v: resize2d(v[i], size, mode=mode, layout=self.layout)

    def pad(self, i, shape):
        sides, mode = self.rng.integers(0, 3, (2, 2)).tolist(), self.pick("constant", "edge", "reflect")
        value, widths = self.pick(0, 0, 0.5), [(0, 0)] * 4
        widths[self.h : self.w + 1] = sides
        return self.pick(
            lambda v: pad2d(v[i], sides, mode=mode, value=value, layout=self.layout),
            lambda v: np.pad(v[i], widths, mode),
        )

    def affine(self, i, shape):
        along = self.pick(
            (), *[self.shape(1, shape[self.c], 1, 1)] * 3, self.shape(1, 1, 1, shape[self.w]), shape
        )
        a, b, each = self.noise(*along), self.noise(*along), self.noise(shape[self.c])
        activation = self.pick(*ACTIVATIONS)
        return self.pick(
            lambda v: v[i] * a + b,
            lambda v: (b - v[i]) / (1 + a * a),
            lambda v: a * v[i],
            lambda v: v[i] + b,
            lambda v: scale_add(v[i], each, each, activation=activation, layout=self.layout),
        )

    def pointwise(self, i, shape):
        function = self.pick(*POINTWISE)
        return lambda v: function(v[i])

    def binary(self, i, shape):
        j = self.alike(shape)
        function = self.pick(
            *[np.add] * 5, np.subtract, np.multiply, np.maximum, np.minimum, lambda a, b: a / (2 + b * b)
        )
        return lambda v: function(v[i], v[j])

    def gate(self, i, shape):
        layer = layer_of(
            ak.Conv2d, reference.conv2d, self.weights(shape[self.c], shape[self.c], 1, 1), layout=self.layout
        )
        return self.pick(
            lambda v: v[i] * sigmoid(layer(global_avg_pool2d(v[i], layout=self.layout))),
            lambda v: scale_add(v[i], layer(v[i].mean((self.h, self.w), keepdims=True)), layout=self.layout),
            lambda v: v[i] + v[i].mean(self.c, keepdims=True),
        )

    def join(self, i, shape):
        axis = self.pick(self.c, self.c, self.c, self.h, self.w, 0)
        parts = [i, *(self.alike(shape, axis) for _ in range(self.pick(1, 2)))]
        self.rng.shuffle(parts)
        return lambda v: np.concatenate([v[j] for j in parts], axis)

    def split(self, i, shape):
        axis = self.pick(self.c, self.c, self.h, self.w)
        start = int(self.rng.integers(shape[axis]))
        part = self.pick(slice(start, None), slice(start + 1), slice(start, None, 2), slice(None, None, -1))
        return lambda v: v[i][(slice(None),) * axis + (part,)]

    def swap(self, i, shape):
        order = self.rng.permutation(4).tolist()
        return self.pick(lambda v: v[i].swapaxes(self.h, self.w), lambda v: transpose(v[i], order))

    def shuffle(self, i, shape):
        n, c, h, w = shape
        if c % 4 == 0 and self.pick(False, True):  # depth to space
            return lambda v: (
                v[i].reshape(n, -1, 2, 2, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, -1, 2 * h, 2 * w)
            )
        return lambda v: v[i].reshape(n, math.gcd(c, 2), -1, h, w).swapaxes(1, 2).reshape(shape)

    def normalise(self, i, shape):
        axis = self.pick(self.c, self.w, 0)
        function = self.pick(
            layer_norm, spelled_softmax, softmax, lambda x, _: layer_norm(x, (self.h, self.w))
        )
        return lambda v: function(v[i], axis)

    def is_ill_conditioned(self):
        """Whether the plain calls miss their own results once each value moves by a rounding error."""
        values = []
        for step in [lambda _: self.x, *self.steps]:
            value = step(values)
            values.append(value * (1 + np.float32(2**-22) * self.noise(*value.shape)))
        moved = [values[i] for i in self.outputs]
        try:
            self.check(lambda _: [np.array(y, order="C") for y in moved], bound=2e-5)
        except AssertionError:
            return True
        return False

    def check(self, network, bound=1e-4, against=None):
        """Winograd's bound is 6e-5 a layer, and a network may pick another algorithm than a plain call
        does. Each output is judged by its own largest value. In halves, what came before it counts too:
        a curve such as tanh shrinks a sum, but not its error.
        """
        in_halves = getattr(network, "precision", None) == "float16"
        for i, actual, expected in zip(self.outputs, network(self.x), (against or self)(self.x), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            assert actual.flags.c_contiguous
            terms = self.values[: i + 1] if in_halves else [expected]
            atol = bound * max(np.abs(value).max(initial=0) for value in terms)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


class QuantisedGraph(RandomGraph):
    """Scales are powers of two and sums are short, so floats and integers give the very same bytes."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.x = self.bytes(1, self.channels(), *self.rng.integers(1, 14, 2))
        self.steps = [self.pick(self.mix, self.depthwise, self.maximum)(self.x.shape[1]) for _ in range(4)]
        self.outputs = range(1, len(self.steps) + 1)

    def bytes(self, *shape):
        return self.rng.integers(-128, 128, shape, np.int8)

    def filtered(self, weight, **options):
        grid = np.float32(1 / 16), self.bytes()
        return lambda v: qlinear_conv(v[-1], *grid, weight, np.float32(1 / 512), None, *grid, **options)

    def mix(self, channels):
        return self.filtered(self.bytes(channels, channels, 1, 1))

    def depthwise(self, channels):
        return self.filtered(self.bytes(channels, 1, 3, 3), group=channels, auto_pad="SAME_LOWER")

    def maximum(self, _):
        grid = np.float32(1 / 16), self.bytes()
        return lambda v: quantise(max_pool2d(dequantise(v[-1], *grid), 3, padding=1), *grid)


class ResizableGraph(RandomGraph):
    """Its steps suit most batches, heights and widths, and some work values out from those."""

    def __init__(self, seed, **options):
        self.linear, self.swap = self.by_size, self.halve
        super().__init__(seed, **options)

    def resample(self):
        """Gives `x` other sizes, which are often 1 and sometimes 0."""
        n, h, w = (
            self.pick(1, 1, 1, 2, 3, 0),
            *(self.pick(0, 1, 1, *self.rng.integers(2, 24, 15)) for _ in "hw"),
        )
        self.x = self.noise(*self.shape(n, self.x.shape[self.c], h, w))

    def by_size(self, i, _):
        h, w = self.h, self.w
        return self.pick(
            lambda v: v[i] / v[i].shape[w],
            lambda v: v[i] * (v[i].shape[h] % 3) + v[i].shape[0],
            lambda v: v[i] * (1 + v[i].shape[h]) ** -0.5,
            lambda v: v[i] if v[i].shape[h] > v[i].shape[w] else -v[i],
            lambda v: v[i] + v[i].mean(h, keepdims=True) * v[i].mean(w, keepdims=True),
        )

    def halve(self, i, _):
        return lambda v: v[i][(slice(None),) * self.w + (slice(v[i].shape[self.w] // 2, None),)]

    def affine(self, i, shape):
        a, b = (self.noise(*self.shape(1, shape[self.c], 1, 1)) for _ in "ab")
        return self.pick(lambda v: v[i] * a + b, lambda v: (b - v[i]) / (1 + a * a))

    def resize(self, i, _):
        mode, (a, b) = self.pick("nearest", "bilinear"), self.pick((2, 0), (1, 3))
        size = lambda x: (a * x.shape[self.h] + b, a * x.shape[self.w] + b)  # noqa: E731
        return lambda v: resize2d(v[i], size(v[i]), mode=mode, layout=self.layout)

    def split(self, i, shape):
        part = slice(int(self.rng.integers(shape[self.c])), None)
        return lambda v: v[i][(slice(None),) * self.c + (part,)]

    def shuffle(self, i, _):
        return lambda v: v[i].swapaxes(1, 3).reshape(v[i].shape)
