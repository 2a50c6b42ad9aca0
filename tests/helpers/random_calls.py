"""Random valid calls to every function. Each generator draws from a `random.Random`."""

import calls
import numpy as np
import reference
from calls import Call
from reference_winograd import VARIANTS
from support import EMULATED, LAYOUTS, NUMERIC_DTYPES, activations, bits, image_shape, noise

LONG = 30 if EMULATED else 70
MODES = ["constant", "edge", "reflect"]


def size(r, low=1):
    """Return a length that is usually short, and at times beyond the widest vector and panel."""
    return low + r.randint(0, LONG if r.randint(0, 4) == 4 else 8)


def shape(r, channels=None, least=(1, 1)):
    h, w = r.choice(
        [(size(r, least[0]), least[1] + r.randint(0, 8)), (least[0] + r.randint(0, 8), size(r, least[1]))]
    )
    return r.choice([1, 1, 1, 2, 2, 3, 0]), channels or size(r), h, w


def pair(r, *choices):
    first = r.choice(choices)
    return first, r.choice([first, first, r.choice(choices)])


def padding(r, most, named=()):
    h, w = most
    nested = (r.randint(0, h), r.randint(0, h)), (r.randint(0, w), r.randint(0, w))
    return r.choice([r.randint(0, min(most)), (nested[0][0], nested[1][0]), nested, *named])


def flag(r):
    return r.choice([False, True])


def with_epilogue(r, call, channels, residual=True):
    call = call.but(activation=r.choice(activations(channels)))
    call = call.but(bias=None) if r.randint(0, 3) == 3 else call
    return call.but(residual=noise(*call.expected().shape)) if residual and flag(r) else call


def groups_and_channels(r):
    dense, grouped = (1, size(r), size(r)), (r.randint(2, 4), r.randint(1, 9), r.randint(1, 9))
    groups, c, k = r.choice([dense, grouped, (size(r), 1, r.choice([1, 1, 2, 3]))])
    return groups, groups * c, groups * k


def conv2d(r):
    if r.randint(0, 2) == 2:
        (tile, k), groups, c, outputs = r.choice(list(VARIANTS)), 1, size(r), size(r)
        kernel, options = (k, k), {"dilation": (1, 1), "algorithm": r.choice([f"winograd{tile}", "auto"])}
    else:
        kernel, (groups, c, outputs) = pair(r, 1, 1, 2, 3, 3, 3, 4, 5, 7, 11), groups_and_channels(r)
        options = {"stride": pair(r, 1, 1, 1, 2, 2, 3, 5, 700), "dilation": pair(r, 1, 1, 1, 2, 3, 6)}
    pads = padding(r, (4, 4), ["same", "valid"])
    sides = ((99, 99),) * 2 if pads == "same" else reference.sides(0 if pads == "valid" else pads)
    least = [
        max(1, (k - 1) * d + 1 - sum(p)) for k, d, p in zip(kernel, options["dilation"], sides, strict=True)
    ]
    options.update(groups=groups, padding=pads, padding_mode=r.choice(["constant", *MODES]))
    return with_epilogue(
        r, calls.conv(r.choice(LAYOUTS), shape(r, c, least), outputs, kernel, **options), outputs
    )


def conv_transpose2d(r):
    groups, c, k = groups_and_channels(r)
    kernel, stride, dilation = pair(r, 1, 2, 3, 4, 5), pair(r, 1, 2, 2, 3, 4), pair(r, 1, 1, 2, 3)
    extent = shape(r, c)
    full = [
        (n - 1) * s + (k - 1) * d for n, k, s, d in zip(extent[2:], kernel, stride, dilation, strict=True)
    ]
    options = {
        "padding": padding(r, [min(4, n // 2) for n in full]),
        "output_padding": tuple(r.randint(0, max(both) - 1) for both in zip(stride, dilation, strict=True)),
    }
    call = calls.conv_transpose(
        r.choice(LAYOUTS), extent, k, kernel, stride=stride, dilation=dilation, groups=groups, **options
    )
    return with_epilogue(r, call, k)


def linear(r):
    k = size(r)
    return with_epilogue(r, calls.linear(shape(r)[r.randint(0, 3) :], k), k, residual=False)


def matmul(r):
    batch = [r.randint(1, 3) for _ in range(r.randint(0, 3))]
    left, right = ([r.choice([n, n, 1]) for n in batch[r.randint(0, len(batch)) :]] for _ in range(2))
    m, depth, n = size(r, 0), size(r, 0), size(r, 0)
    return Call("matmul", a=noise(*left, m, depth), b=noise(*right, depth, n))


def transform_input(r):
    variant = r.choice(list(VARIANTS))
    extent = shape(r, least=(variant[1], variant[1]))
    return calls.transform_input(r.choice(LAYOUTS), extent, variant, padding=padding(r, (4, 4), ["same"]))


def transform_filter(r):
    tile, k = r.choice(list(VARIANTS))
    return Call("transform_filter", weight=noise(size(r), size(r), k, k), tile=tile)


def transform_output(r):
    extent = shape(r)
    call = calls.transform_output(r.choice(LAYOUTS), extent, r.choice(list(VARIANTS)))
    return with_epilogue(r, call, extent[1], residual=False)


def dtype(r):
    return r.choice(["f4", "u1", r.choice(NUMERIC_DTYPES)])


def transpose(r):
    lengths = [*shape(r), r.randint(1, 4), r.randint(1, 2)][r.randint(0, 2) : r.randint(2, 6)]
    axes = r.sample(range(len(lengths)), len(lengths))
    return Call(
        "transpose", x=bits(*lengths, dtype=dtype(r)), axes=r.choice([tuple(axes), tuple(axes), None])
    )


def pad2d(r):
    layout, mode = r.choice(LAYOUTS), r.choice(MODES)
    x = bits(*image_shape(layout, *shape(r)), dtype=dtype(r))
    value = r.randint(0, 1) if mode == "constant" else 0
    return Call("pad2d", x=x, padding=padding(r, (size(r), size(r))), mode=mode, value=value, layout=layout)


def scale_add(r):
    layout, extent = r.choice(LAYOUTS), shape(r)
    forms = [(), extent[1:2], extent[:2], image_shape(layout, *extent[:2], 1, 1)]
    scale, bias = noise(*r.choice(forms)), noise(*r.choice(forms))
    call = calls.on_image("scale_add", layout, extent, scale=r.choice([scale, scale, None]), bias=bias)
    return with_epilogue(r, call, extent[1])


def expand_bias(r):
    lengths = shape(r)[1:][: r.randint(1, 3)]
    axis = r.randint(-len(lengths), len(lengths) - 1)
    return Call("expand_bias", bias=noise(lengths[axis]), shape=lengths, axis=axis)


def from_image(r):
    n, c, h, w = shape(r, r.choice([1, 3, 4]))
    frame = bits(*r.choice([(n, h, w, c), (h, w, c), (h, w) if c == 1 else (h, w, c)]))
    mean, std = (noise(*r.choice([(), (min(c, 3),)])) for _ in range(2))
    options = {"scale": r.choice([1 / 255, 1]), "swap_rb": flag(r), "layout": r.choice(LAYOUTS)}
    return Call("from_image", frame=frame, mean=mean, std=np.abs(std), **options)


def max_pool2d(r, name="max_pool2d"):
    kernel = pair(r, 1, 2, 2, 3, 3, 4, 5, 9)
    options = {"stride": r.choice([None, pair(r, 1, 2, 2, 3, 5)]), "ceil_mode": flag(r)}
    options["padding"] = padding(r, [k // 2 for k in kernel], ["same", "valid"])
    return calls.on_image(name, r.choice(LAYOUTS), shape(r, least=kernel), kernel_size=kernel, **options)


def avg_pool2d(r):
    return max_pool2d(r, "avg_pool2d").but(count_include_pad=flag(r))


def global_avg_pool2d(r):
    return calls.on_image("global_avg_pool2d", r.choice(LAYOUTS), shape(r))


def resize2d(r):
    options = r.choice([{}, {"mode": "bilinear", "align_corners": flag(r)}])
    return calls.on_image("resize2d", r.choice(LAYOUTS), shape(r), size=(size(r), size(r)), **options)


GENERATORS = {
    generator.__name__: generator
    for generator in (
        conv2d, conv_transpose2d, linear, matmul, transform_input, transform_filter, transform_output,
        transpose, pad2d, scale_add, expand_bias, from_image, max_pool2d, avg_pool2d, global_avg_pool2d,
        resize2d,
    )
}  # fmt: skip
