"""A call to the package as a value that can be varied, run and checked, and a catalogue of every kernel."""

import math
from functools import partial

import accuracy
import numpy as np
import reference
import reference_winograd
from support import add_note, assert_same_bits, bits, image, image_shape, noise

import armkernels as ak

LAYERS = {"conv2d": ak.Conv2d, "conv_transpose2d": ak.ConvTranspose2d, "linear": ak.Linear}
BIT_EXACT = ("transpose", "pad2d", "expand_bias")
PER_CALL = ("x", "residual", "out")  # a layer's other arguments go to its constructor


class Call:
    """The name of a function in the references, and its arguments by keyword."""

    def __init__(self, name, **arguments):
        self.name, self.arguments = name, arguments

    def __getitem__(self, key):
        return self.arguments[key]

    def __repr__(self):
        shown = {
            k: f"<{v.dtype} {v.shape}>" if k in self.arrays() else repr(v) for k, v in self.arguments.items()
        }
        return f"{self.name}({', '.join(f'{k}={v}' for k, v in shown.items())})"

    def but(self, **changes):
        return Call(self.name, **{**self.arguments, **changes})

    def arrays(self):
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray)}

    def map_arrays(self, function):
        return self.but(**{k: function(v) for k, v in self.arrays().items()})

    def with_residual(self):
        return self.but(residual=noise(*self.run().shape))

    def layer(self):
        return LAYERS[self.name](**{k: v for k, v in self.arguments.items() if k not in PER_CALL})

    def run(self, layer=None):
        if self.name in LAYERS:
            options = {k: v for k, v in self.arguments.items() if k in PER_CALL}
            return (layer or self.layer())(options.pop("x"), **options)
        return getattr(ak.winograd if self.name.startswith("transform") else ak, self.name)(**self.arguments)

    def inputs(self):
        return {k: v for k, v in self.arguments.items() if k != "out"}

    def expected(self):
        module = reference_winograd if self.name.startswith("transform") else reference
        return getattr(module, self.name)(**self.inputs())

    def check_in_place(self, name):
        """Check the call with its argument `name` as `out`."""
        out = self[name].copy()
        assert self.but(**{name: out}, out=out).run() is out
        self.check(out)

    def check(self, result=None, expected=None):
        """Assert that the result (by default, of running the call) is the reference's, and return it."""
        try:
            result = self.run() if result is None else result
            expected = self.expected() if expected is None else expected
            assert result is self.arguments.get("out") or type(result) is np.ndarray
            assert result.flags.c_contiguous
            if self.name in BIT_EXACT:
                assert_same_bits(result, expected)
            else:
                inputs = self.inputs()
                if self.name == "conv2d" and inputs.get("algorithm", "auto") == "auto":
                    inputs["algorithm"] = self.layer().plan(np.shape(self["x"])).algorithm
                accuracy.assert_close(result, expected, *getattr(accuracy, self.name)(**inputs))
        except Exception as error:
            add_note(error, f"in {self}")
            raise
        return result


def filters(*shape):
    """Return weights that keep the output about as large as the input."""
    return noise(*shape) / np.float32(math.sqrt(max(1, math.prod(shape[1:]))))


def conv(layout, shape, k, kernel_size, **options):
    """Convolve an image of `shape`, given as (N, C, H, W), to `k` channels."""
    weight = filters(k, shape[1] // options.get("groups", 1), *reference.pair(kernel_size))
    return Call("conv2d", x=image(layout, *shape), weight=weight, bias=noise(k), layout=layout, **options)


def depthwise(layout, shape, kernel_size, multiplier=1, **options):
    return conv(layout, shape, shape[1] * multiplier, kernel_size, groups=shape[1], **options)


def winograd(layout, shape, k, variant, **options):
    return conv(layout, shape, k, variant[1], algorithm=f"winograd{variant[0]}", **options)


def conv_transpose(layout, shape, k, kernel_size, **options):
    weight = filters(shape[1], k // options.get("groups", 1), *reference.pair(kernel_size))
    return on_image("conv_transpose2d", layout, shape, weight=weight, bias=noise(k), **options)


def linear(shape, k, **options):
    return Call("linear", x=noise(*shape), weight=filters(k, shape[-1]), bias=noise(k), **options)


def on_image(name, layout, shape, **options):
    return Call(name, x=image(layout, *shape), layout=layout, **options)


def transform_input(layout, shape, variant, **options):
    return on_image("transform_input", layout, shape, tile=variant[0], kernel_size=variant[1], **options)


def transform_output(layout, shape, variant, **options):
    """Transform a random product into an image of `shape`."""
    (n, k, h, w), (tile, size) = shape, variant
    product = noise(n, (tile + size - 1) ** 2, -(-h // tile) * -(-w // tile), k)
    options = {"output_size": (h, w), "bias": noise(k), "layout": layout, **options}
    return Call("transform_output", product=product, tile=tile, kernel_size=size, **options)


def _transpose(shape, axes, dtype=np.float32):
    return Call("transpose", x=bits(*shape, dtype=dtype), axes=axes)


def _from_image(layout, shape, channels):
    n, _, h, w = shape
    mean, std = noise(min(channels, 3)), np.abs(noise(min(channels, 3)))
    return Call("from_image", frame=bits(n, h, w, channels), mean=mean, std=std, layout=layout)


def _scale_add(layout, shape, scale_shape):
    options = {"scale": noise(*scale_shape), "bias": noise(*scale_shape), "residual": image(layout, *shape)}
    return on_image("scale_add", layout, shape, activation="silu", **options)


def _direct_with_residual(build):
    return lambda layout, shape: build(layout, shape).but(algorithm="direct").with_residual()


def _each_variant(name, build):
    return {f"{name}-{v[0]}-{v[1]}": partial(build, v=v) for v in reference_winograd.VARIANTS}


# Every path through the C code, each as a function of a layout (`lo`) and a shape (N, C, H, W).
_DIRECT = {
    "direct": lambda lo, s: conv(lo, s, s[1] + 2, 3, padding=1, activation="relu"),
    "strided": lambda lo, s: conv(lo, s, s[1], 3, padding=1, stride=2, padding_mode="reflect"),
    "grouped": lambda lo, s: conv(lo, (s[0], 2 * s[1], *s[2:]), 6, 2, padding=1, dilation=2, groups=2),
    "first-layer": lambda lo, s: conv(lo, (s[0], 3, *s[2:]), s[1], 7, padding=3, stride=2),
    "pointwise": lambda lo, s: conv(lo, s, s[1] + 2, 1),
    "pointwise-strided": lambda lo, s: conv(lo, s, s[1], 1, stride=2),
    "depthwise-3": lambda lo, s: depthwise(lo, s, 3, padding=1, activation="relu6"),
    "depthwise-3-strided": lambda lo, s: depthwise(lo, s, 3, padding=1, stride=2),
    "depthwise-5": lambda lo, s: depthwise(lo, s, 5, padding=2),
    "depthwise-5-strided": lambda lo, s: depthwise(lo, s, 5, padding=2, stride=2),
    "depthwise-general": lambda lo, s: depthwise(lo, s, (2, 4), 2, padding="same", dilation=2),
}
CONVOLUTIONS = {
    **_each_variant(
        "winograd", lambda lo, s, v: winograd(lo, s, s[1] + 2, v, padding="same").with_residual()
    ),
    **{name: _direct_with_residual(build) for name, build in _DIRECT.items()},
}
KERNELS = {
    **CONVOLUTIONS,
    "transposed": lambda lo, s: conv_transpose(lo, s, s[1] + 2, 4, stride=2, padding=1).with_residual(),
    "transposed-depthwise": lambda lo, s: conv_transpose(lo, s, s[1], 3, stride=2, groups=s[1]),
    "linear": lambda lo, s: linear(image_shape(lo, *s), s[1] + 2, activation="relu"),
    "transposed-tiled": lambda lo, s: conv_transpose(lo, s, s[1] + 2, 2, stride=2).with_residual(),
    "linear-dots": lambda lo, s: linear((s[0], s[2], 256 + s[3]), 3, activation="relu"),
    "matmul-dots": lambda lo, s: Call("matmul", a=noise(s[0], s[1], 256 + s[3]), b=noise(256 + s[3])),
    "linear-row": lambda lo, s: linear((s[0], s[2] * s[3]), 3 * s[1]),
    "matmul": lambda lo, s: Call("matmul", a=noise(s[0], s[2] * s[3], s[1]), b=noise(s[1], s[3])),
    "matmul-row": lambda lo, s: Call("matmul", a=noise(s[0], 1, s[1]), b=noise(s[0], s[1], s[2] * s[3])),
    **_each_variant("transform-input", lambda lo, s, v: transform_input(lo, s, v, padding=v[1] // 2)),
    "transform-filter": lambda lo, s: Call("transform_filter", weight=noise(s[3], s[1], 3, 3), tile=4),
    **_each_variant("transform-output", lambda lo, s, v: transform_output(lo, s, v)),
    "transpose": lambda lo, s: _transpose(s, (0, 2, 3, 1)),
    "transpose-rows": lambda lo, s: _transpose(s, (0, 2, 1, 3)),
    "transpose-bytes": lambda lo, s: _transpose(s, (0, 2, 3, 1), np.uint8),
    "transpose-doubles": lambda lo, s: _transpose(s, (0, 3, 2, 1), np.float64),
    "transpose-halves": lambda lo, s: _transpose(s, (0, 2, 3, 1), np.float16),
    "interleave-2": lambda lo, s: _transpose((*s[:2], 2, s[2] * s[3]), (0, 1, 3, 2)),
    "deinterleave-4-bytes": lambda lo, s: _transpose((*s[:2], s[2] * s[3], 4), (0, 1, 3, 2), np.uint8),
    "interleave": lambda lo, s: _transpose((*s[:2], 3, s[2] * s[3]), (0, 1, 3, 2)),
    "deinterleave": lambda lo, s: _transpose((*s[:2], s[2] * s[3], 3), (0, 1, 3, 2)),
    "interleave-bytes": lambda lo, s: _transpose((*s[:2], 3, s[2] * s[3]), (0, 1, 3, 2), np.uint8),
    "deinterleave-bytes": lambda lo, s: _transpose((*s[:2], s[2] * s[3], 3), (0, 1, 3, 2), np.uint8),
    **{
        f"pad-{mode}": lambda lo, s, mode=mode: on_image("pad2d", lo, s, padding=((1, 2), (3, 1)), mode=mode)
        for mode in ("constant", "edge", "reflect")
    },
    "scale-add": lambda lo, s: _scale_add(lo, s, s[1:2]),
    "scale-add-per-sample": lambda lo, s: _scale_add(lo, s, s[:2]),
    "expand-bias": lambda lo, s: Call(
        "expand_bias", bias=noise(s[1]), shape=image_shape(lo, *s), axis=lo.index("C")
    ),
    **{f"from-image-{c}": lambda lo, s, c=c: _from_image(lo, s, c) for c in (1, 3, 4)},
    "max-pool": lambda lo, s: on_image("max_pool2d", lo, s, kernel_size=3, stride=2, padding=1),
    "avg-pool": lambda lo, s: on_image("avg_pool2d", lo, s, kernel_size=3, stride=1, padding=1),
    "global-avg-pool": lambda lo, s: on_image("global_avg_pool2d", lo, s),
    "softmax": lambda lo, s: Call("softmax", x=image(lo, *s), axis=lo.index("C") - 4),
    "nearest": lambda lo, s: on_image("resize2d", lo, s, size=(2 * s[2], 2 * s[3])),
    "bilinear": lambda lo, s: on_image("resize2d", lo, s, size=(s[2] + 2, 2 * s[3] + 1), mode="bilinear"),
}
# One kernel for each public function, for what Python does the same way whatever the path.
FUNCTIONS = {
    name.removesuffix("-4-3"): KERNELS[name]
    for name in (
        "direct", "transposed", "linear", "matmul", "transform-input-4-3", "transform-filter",
        "transform-output-4-3", "transpose", "pad-constant", "scale-add", "expand-bias", "from-image-3",
        "max-pool", "avg-pool", "global-avg-pool", "softmax", "bilinear",
    )
}  # fmt: skip


def in_both_layouts(build, shape):
    """Return an entry of the catalogue in both layouts, or once if it has none."""
    return list({repr(call): call for call in (build("NCHW", shape), build("NHWC", shape))}.values())
