"""Seeded random models of each operator, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_files import Writer, check, litert

import armkernels as ak
from armkernels._tflite import TRANSLATIONS

I32 = np.int32
each_type = pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])


class Random(Writer):
    """Its activations have one type."""

    def __init__(self, seed=0, dtype="float32"):
        super().__init__()
        self.rng, self.dtype = np.random.default_rng(seed), dtype

    def ints(self, low, high, count):
        return self.rng.integers(low, high + 1, count).tolist()

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def grid(self, scale=0.03):
        zero = self.ints(-9, 9, 1)[0] + 128 * (self.dtype == "uint8")
        return None if self.dtype == "float32" else (scale, zero)

    def values(self, *shape):
        if self.dtype == "float32":
            return self.floats(*shape)
        return self.rng.integers(1, 256, shape).astype(np.uint8).view(self.dtype).clip(-127, None)

    def x(self, *shape, grid=None):
        return self.input(self.values(*shape), grid or self.grid())

    def y(self, rank=4, grid=None):
        return self.tensor([1] * rank, self.dtype, grid or self.grid(0.05))

    def weights(self, shape, axis):
        """With their bias. int8 has a scale for each channel, and uint8 a zero point."""
        values, count = self.values(*shape), shape[axis]
        if self.dtype == "float32":
            return self.constant(values), self.constant(self.floats(count))
        scales = self.rng.uniform(0.001, 0.003, count if self.dtype == "int8" else 1)
        weight = self.constant(values.astype(self.dtype), (scales, 121 * (self.dtype == "uint8"), axis))
        return weight, self.constant(self.ints(-999, 999, count), (np.float32(scales) * np.float32(0.03), 0))

    def image(self, *shape, grid=None):
        """From a pool that changes nothing, so that the reader holds it channels first."""
        grid = grid or self.grid()
        ones = dict.fromkeys(("strideW", "strideH", "filterWidth", "filterHeight"), 1)
        y = self.tensor(shape, self.dtype, grid)
        return self.operator("MAX_POOL_2D", [self.x(*shape, grid=grid)], [y], "Pool2D", **ones)

    def window(self):
        names = "padding", "strideW", "strideH", "fusedActivationFunction"
        return dict(zip(names, [*self.ints(0, 1, 1), *self.ints(1, 3, 2), *self.ints(0, 3, 1)], strict=True))


@each_type
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["Conv2D", "DepthwiseConv2D"])
def test_convolutions(kind, seed, dtype):
    m = Random(seed, dtype)
    (channels, count, *kernel), (wide, high) = m.ints(1, 4, 4), m.ints(1, 2, 2)
    x, options = m.x(2, *m.ints(8, 12, 2), 2 * channels), m.window()
    options |= {"dilationWFactor": wide, "dilationHFactor": high}
    if kind == "Conv2D":
        groups = 2 if seed == 0 and dtype != "uint8" else 1
        weights = m.weights((2 * count, *kernel, 2 * channels // groups), 0)
        m.operator("CONV_2D", [x, *weights], [m.y()], kind, **options)
    else:
        weights = m.weights((1, *kernel, 2 * channels * count), 3)
        m.operator("DEPTHWISE_CONV_2D", [x, *weights], [m.y()], kind, depthMultiplier=count, **options)
    check(m)


@each_type
@pytest.mark.parametrize("seed", range(8))
def test_transposed_convolution(seed, dtype):
    m = Random(seed, dtype)
    kernel, options = m.ints(1, 4, 2), m.window()
    strides, is_computed = (options["strideH"], options["strideW"]), seed % 2
    size = [
        5 * s + (max(k - s, 0) if options["padding"] else -(s > 1 and not is_computed))
        for s, k in zip(strides, kernel, strict=True)
    ]
    if options["padding"] and any(s > k for s, k in zip(strides, kernel, strict=True)) and not is_computed:
        size = [4 * s + k for s, k in zip(strides, kernel, strict=True)]
    shape = m.input(I32([1, *size, 4])) if is_computed else [1, *size, 4]
    weight, bias = m.weights((4, *kernel, 3), 0)
    m.operator("TRANSPOSE_CONV", [shape, weight, m.x(1, 5, 5, 3), bias], [m.y()], "TransposeConv", **options)
    check(m)


def test_convolution_in_three_dimensions():
    m = Random()
    inputs = [m.x(1, 5, 6, 7, 2), m.floats(2, 3, 1, 2, 4), m.floats(4)]
    m.operator("CONV_3D", inputs, [m.y(5)], "Conv3D", strideD=1, strideH=2, strideW=3, dilationDFactor=2)
    check(m)


@each_type
@pytest.mark.parametrize(("shape", "keeps"), [((3, 12), False), ((2, 3, 4), False), ((2, 3, 12), True)])
def test_fully_connected(shape, keeps, dtype):
    m = Random(1, dtype)
    inputs = [m.x(*shape), *m.weights((7, 12), 0)]
    m.operator(
        "FULLY_CONNECTED", inputs, [m.y(2)], "FullyConnected", keepNumDims=keeps, fusedActivationFunction=1
    )
    check(m)


@pytest.mark.parametrize("stored", ["int8", "int4", "bfloat16", "float16"])
def test_narrow_weights_with_float_activations(stored):
    """LiteRT would quantise the activations as it goes, so the reference is NumPy."""
    m = Random()
    steps, scales = m.rng.integers(-8, 8, (3, 5)).astype(np.int8), np.float32([0.5, 0.25, 2])
    weight, nibbles = steps * scales[:, None], np.append(steps, np.int8(0)).view(np.uint8) & 15
    data = {
        "int8": steps,
        "int4": nibbles[::2] | nibbles[1::2] << 4,
        "bfloat16": (weight.view(np.uint32) >> 16).astype(np.uint16),
        "float16": weight.astype(np.float16),
    }[stored]
    w = m.constant(data, (scales, 0) if "int" in stored else None, (3, 5), stored)
    m.operator("FULLY_CONNECTED", [m.x(2, 5), w, None], [m.y(2)], "FullyConnected")
    np.testing.assert_allclose(ak.load(m.file())(*m.arrays), m.arrays[0] @ weight.T, atol=1e-5)


@pytest.mark.parametrize("flags", range(4))
def test_batch_matmul(flags):
    m = Random(flags)
    a, b = m.x(2, 1, *(3, 4)[:: -1 if flags & 1 else 1]), m.x(3, *(4, 5)[:: -1 if flags & 2 else 1])
    m.operator("BATCH_MATMUL", [a, b], [m.y()], "BatchMatMul", adjX=bool(flags & 1), adjY=bool(flags & 2))
    check(m)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("L2", "float32"), *((n, t) for n in ("AVERAGE", "MAX") for t in ("float32", "int8", "uint8"))],
)
def test_pools(name, dtype, seed):
    m = Random(seed, dtype)
    grid, (height, width) = m.grid(), m.ints(1, 4, 2)
    x, y = m.x(1, 9, 8, 5, grid=grid), m.y(4, grid)
    m.operator(f"{name}_POOL_2D", [x], [y], "Pool2D", filterHeight=height, filterWidth=width, **m.window())
    check(m)


@each_type
@pytest.mark.parametrize("size", [(8, 10), (7, 3)])
@pytest.mark.parametrize("way", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
@pytest.mark.parametrize("kind", ["ResizeBilinear", "ResizeNearestNeighbor"])
def test_resizing(kind, way, size, dtype):
    m = Random(0, dtype)
    name, grid = "RESIZE_BILINEAR" if "Bil" in kind else "RESIZE_NEAREST_NEIGHBOR", m.grid()
    m.operator(name, [m.x(1, 4, 5, 3, grid=grid), list(size)], [m.y(4, grid)], kind, **way)
    check(m)


@pytest.mark.parametrize(
    "name", ["MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "PAD"]
)
def test_pools_pads_and_resizes_keep_integers_whatever_the_grids(name):
    m = Random(0, "int8")
    x, y = m.x(1, 4, 6, 3, grid=(0.03, 5)), m.y(4, (0.1, -20))
    if "POOL" in name:
        m.operator(name, [x], [y], "Pool2D", strideW=2, strideH=2, filterWidth=2, filterHeight=2)
    else:
        m.operator(name, [x, PADS if name == "PAD" else [2, 3]], [y])
    check(m)
    m.graph.tensors[y].quantization = None
    with pytest.raises(ValueError, match="both be quantised"):
        ak.load(m.file())


UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND
    SIGN SIN SQUARE TANH ZEROS_LIKE LOG SQRT RSQRT LOG_SOFTMAX"""


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        *((name, None, {}) for name in UNARY.split()),
        ("GELU", "Gelu", {}),
        ("GELU", "Gelu", {"approximate": True}),
        ("LEAKY_RELU", "LeakyRelu", {"alpha": 0.3}),
        ("SOFTMAX", "Softmax", {"beta": 0.7}),
        ("L2_NORMALIZATION", "L2Norm", {}),
        (
            "LOCAL_RESPONSE_NORMALIZATION",
            "LocalResponseNormalization",
            dict(radius=1, bias=2, alpha=3, beta=0.5),
        ),
        ("SPACE_TO_DEPTH", "SpaceToDepth", {"blockSize": 2}),
        ("DEPTH_TO_SPACE", "DepthToSpace", {"blockSize": 2}),
        ("SQUEEZE", "Squeeze", {"squeezeDims": [-4]}),
        ("SQUEEZE", "Squeeze", {}),
        ("RESHAPE", "Reshape", {"newShape": [-1, 3]}),
    ],
)
def test_one_input(name, kind, options):
    m = Random()
    x = m.image(1, 4, 6, 8)
    if name in ("LOG", "SQRT", "RSQRT"):
        m.arrays[0] = np.abs(m.arrays[0])
    m.operator(name, [x], [m.y()], kind, **options)
    check(m)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("name", ["LOGISTIC", "TANH", "SOFTMAX", "RELU6", "HARD_SWISH", "QUANTIZE"])
def test_quantised_curves(name, dtype):
    m = Random(0, dtype)
    lowest = np.iinfo(dtype).min
    grid = {"LOGISTIC": (1 / 256, lowest), "SOFTMAX": (1 / 256, lowest), "TANH": (1 / 128, lowest + 128)}
    options = {"kind": "Softmax", "beta": 1} if name == "SOFTMAX" else {}
    m.operator(name, [m.image(1, 4, 6, 8)], [m.y(4, grid.get(name))], **options)
    check(m)


@each_type
@pytest.mark.parametrize("other", [(2, 3, 4, 5), (5,), (4, 1), ()])
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "PRELU"])
def test_arithmetic(name, is_constant, other, dtype):
    m = Random(2, dtype)
    a = m.image(2, 3, 4, 5)
    b = m.constant(m.values(*other).astype(dtype), m.grid(0.01)) if is_constant else m.x(*other)
    options = {} if name == "PRELU" else {"kind": name.title(), "fusedActivationFunction": 3}
    m.operator(name, [a, b], [m.y()], **options)
    check(m)


COMPARISONS = "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    "name",
    [*COMPARISONS, "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "ADD_N"],
)
def test_two_inputs(name, dtype):
    m = Random()
    inputs = [m.input(m.rng.choice([-7, -3, -2, 1, 2, 5], (9, 9)).astype(dtype)) for _ in range(2)]
    y = m.tensor((9, 9), "bool" if name in COMPARISONS else dtype)
    m.operator(name, inputs, [y], "Div" if name == "DIV" else None)
    check(m)


@each_type
@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("axes", [[1, 2], [-1], [0, 2, 2]])
@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_reductions(name, axes, keeps, dtype):
    m = Random(0, dtype)
    grid = m.grid()
    m.operator(name, [m.image(2, 3, 4, 5, grid=grid), axes], [m.y(4, grid)], "Reducer", keepDims=keeps)
    check(m)


def truths(m, *shape):
    return m.input(m.floats(*shape) > 0)


def indices(m, high, *shape):
    return m.input(m.rng.integers(0, high, shape, I32))


PADS = [[0, 0], [1, 2], [2, 0], [0, 0]]
# The operator, its inputs, its outputs' types, and its options.
OTHERS = [
    ("POW", lambda m: [m.input(np.abs(m.floats(3, 4))), m.x(4)], "float32", {}),
    ("LOGICAL_AND", lambda m: [truths(m, 9), truths(m, 9)], "bool", {}),
    ("LOGICAL_OR", lambda m: [truths(m, 9), truths(m, 9)], "bool", {}),
    ("LOGICAL_NOT", lambda m: [truths(m, 9)], "bool", {}),
    ("BITWISE_XOR", lambda m: [indices(m, 99, 9), indices(m, 99, 9)], "int32", {}),
    ("RIGHT_SHIFT", lambda m: [m.input(I32([-99, 99])), indices(m, 5, 2)], "int32", {}),
    ("SELECT", lambda m: [truths(m, 4), m.x(4, 4), m.x(4, 4)], "float32", {}),
    ("SELECT_V2", lambda m: [truths(m, 4), m.x(4, 4), m.x(1)], "float32", {}),
    ("WHERE", lambda m: [truths(m, 3, 4)], "int64", {}),
    ("CAST", lambda m: [m.image(1, 2, 3, 4)], "int32", {}),
    ("CAST", lambda m: [m.input(np.uint8([0, 7, 255]))], "float32", {}),
    ("REDUCE_ANY", lambda m: [truths(m, 9, 2), [1]], "bool", {"kind": "Reducer"}),
    ("REDUCE_ALL", lambda m: [truths(m, 9, 2), [1]], "bool", {"kind": "Reducer"}),
    ("REDUCE_PROD", lambda m: [m.x(3, 4), m.input(I32([1]))], "float32", {"kind": "Reducer"}),
    ("ARG_MAX", lambda m: [m.image(1, 3, 4, 5), I32(3)], "int64", {"kind": "ArgMax", "outputType": 4}),
    ("ARG_MIN", lambda m: [m.x(3, 4), I32(0)], "int32", {"kind": "ArgMin", "outputType": 2}),
    ("TOPK_V2", lambda m: [m.x(3, 9), I32(4)], "float32 int32", {}),
    ("CUMSUM", lambda m: [m.x(3, 4), I32(1)], "float32", dict(kind="Cumsum", exclusive=True, reverse=True)),
    ("RESHAPE", lambda m: [m.image(1, 2, 3, 4), m.input(I32([4, -1]))], "float32", {}),
    ("EXPAND_DIMS", lambda m: [m.x(2, 3), I32(-2)], "float32", {}),
    ("TRANSPOSE", lambda m: [m.image(2, 3, 4, 5), [2, 0, 3, 1]], "float32", {}),
    ("SHAPE", lambda m: [m.image(2, 3, 4, 5)], "int32", {"kind": "Shape", "outType": 2}),
    ("RANK", lambda m: [m.x(2, 3)], "int32", {}),
    (
        "CONCATENATION",
        lambda m: [m.image(1, 2, 3, 4), m.x(1, 2, 3, 2)],
        "float32",
        dict(kind="Concatenation", axis=-1),
    ),
    ("PACK", lambda m: [m.x(2, 3), m.x(2, 3)], "float32", {"kind": "Pack", "valuesCount": 2, "axis": -1}),
    ("UNPACK", lambda m: [m.x(3, 2)], "float32 float32", {"kind": "Unpack", "num": 2, "axis": 1}),
    ("SPLIT", lambda m: [I32(3), m.image(1, 2, 3, 4)], "float32 float32", {"kind": "Split", "numSplits": 2}),
    (
        "SPLIT_V",
        lambda m: [m.image(1, 5, 3, 4), [-1, 2], I32(1)],
        "float32 float32",
        dict(kind="SplitV", numSplits=2),
    ),
    ("SLICE", lambda m: [m.x(4, 5), [1, 2], [-1, 2]], "float32", {}),
    ("REVERSE_V2", lambda m: [m.x(3, 4), [1]], "float32", {}),
    ("PAD", lambda m: [m.image(1, 3, 4, 2), PADS], "float32", {}),
    ("PAD", lambda m: [m.image(1, 3, 4, 2), [[0, 0]] * 3 + [[1, 3]]], "float32", {}),
    ("PAD", lambda m: [m.image(1, 3, 4, 2), m.input(I32(PADS))], "float32", {}),
    ("PADV2", lambda m: [m.x(3, 4), PADS[1:3], np.float32(7)], "float32", {}),
    ("MIRROR_PAD", lambda m: [m.image(1, 3, 4, 2), PADS], "float32", {"kind": "MirrorPad"}),
    ("MIRROR_PAD", lambda m: [m.image(1, 3, 4, 2), PADS], "float32", {"kind": "MirrorPad", "mode": 1}),
    ("SPACE_TO_BATCH_ND", lambda m: [m.x(2, 3, 4, 2), [2, 3], PADS[1:3]], "float32", {}),
    ("BATCH_TO_SPACE_ND", lambda m: [m.x(12, 3, 4, 2), [2, 3], PADS[1:3]], "float32", {}),
    ("TILE", lambda m: [m.x(2, 3), [2, 2]], "float32", {}),
    ("BROADCAST_TO", lambda m: [m.x(3), [2, 3]], "float32", {}),
    ("BROADCAST_ARGS", lambda m: [m.input(I32([4, 1])), [2, 1, 3]], "int32", {}),
    ("FILL", lambda m: [[2, 3], m.x()], "float32", {}),
    ("RANGE", lambda m: [I32(1), m.input(np.array(9, I32)), I32(3)], "int32", {}),
    ("GATHER", lambda m: [m.x(3, 4, 2), indices(m, 4, 2, 3)], "float32", {"kind": "Gather", "axis": 1}),
    (
        "GATHER",
        lambda m: [m.x(3, 4, 2), indices(m, 4, 3, 5)],
        "float32",
        dict(kind="Gather", axis=1, batchDims=1),
    ),
    ("GATHER_ND", lambda m: [m.x(3, 4, 2), indices(m, 3, 5, 2)], "float32", {}),
    ("EMBEDDING_LOOKUP", lambda m: [indices(m, 5, 3), m.floats(5, 4)], "float32", {}),
    ("SCATTER_ND", lambda m: [indices(m, 3, 5, 1), m.x(5, 2), [3, 2]], "float32", {}),
    (
        "ONE_HOT",
        lambda m: [m.input(I32([-1, 0, 2, 3])), I32(3), I32(5), I32(1)],
        "int32",
        dict(kind="OneHot", axis=-1),
    ),
]


@pytest.mark.parametrize(("name", "inputs", "types", "options"), OTHERS, ids=[row[0] for row in OTHERS])
def test_others(name, inputs, types, options):
    m = Random()
    m.operator(name, inputs(m), [m.tensor((), dtype) for dtype in types.split()], **options)
    check(m)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("pads", [PADS, [[0, 0]] * 3 + [[0, 3]]])
def test_quantised_padding_is_the_zero_point(pads, dtype):
    m = Random(0, dtype)
    grid = m.grid()
    m.operator("PAD", [m.image(1, 3, 4, 2, grid=grid), pads], [m.y(4, grid)])
    check(m)


@pytest.mark.parametrize("seed", range(40))
def test_strided_slice(seed):
    m = Random(seed)
    steps, (begins, ends, shrinks) = m.rng.choice([-2, -1, 1, 2], 3).tolist(), m.ints(0, 7, 3)
    ellipsis, new = (m.rng.choice([0, 0, 1, 2, 4]).item() for _ in range(2))
    new &= ~ellipsis
    shrinks &= m.ints(0, 7, 1)[0] & ~(ellipsis | new)
    steps = [1 if shrinks >> i & 1 else step for i, step in enumerate(steps)]
    # LiteRT can't return an empty array.
    begin, end = zip(
        *(m.rng.choice([[0, 9], [-4, -1], [1, 3]] if s > 0 else [[-1, -9], [3, 0]]) for s in steps),
        strict=True,
    )
    begin = m.input(I32(begin)) if seed % 2 else I32(begin)
    masks = dict(
        beginMask=begins, endMask=ends, ellipsisMask=ellipsis, newAxisMask=new, shrinkAxisMask=shrinks
    )
    m.operator("STRIDED_SLICE", [m.x(4, 5, 6, 4), begin, I32(end), steps], [m.y()], "StridedSlice", **masks)
    check(m)


@pytest.mark.parametrize(
    ("shape", "lengths"), [((2, 1, 16), [1, 16]), ((2, 3, 10), [4, 8]), ((1, 5), [1, 8])]
)
@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS", "CAST"])
def test_fourier_transform(name, shape, lengths):
    m = Random()
    spectrum, flat = m.tensor(shape, "complex64"), m.tensor((1,), "complex64")
    m.operator("RFFT2D", [m.x(*shape), lengths], [spectrum])
    m.operator(name, [m.operator("RESHAPE", [spectrum, [-1]], [flat])], [m.y(1)])
    check(m)


@pytest.mark.parametrize(
    ("name", "length", "folds"), [("CAST", 16, True), ("REAL", 8, False), ("IMAG", 16, False)]
)
def test_filters_on_a_spectrum(name, length, folds):
    m, bins = Random(), length // 2 + 1
    spectrum = m.operator("RFFT2D", [m.x(3, 1, 16), [1, length]], [m.tensor((3, 1, bins), "complex64")])
    part = m.operator("RESHAPE", [m.operator(name, [spectrum], [m.y(3)]), [3, bins]], [m.tensor((3, bins))])
    m.operator("FULLY_CONNECTED", [part, *m.weights((4, bins), 0)], [m.y(2)], "FullyConnected")
    assert all(step.algorithm != "numpy" for step in check(m).plan(*m.arrays).steps) == folds


def lstm_weights(m, coupled=False, peepholes=False, projected=False):
    """17 inputs, for 3 features and 4 cells."""
    width = 2 if projected else 4

    def gates(*shape, count=4):
        return [None if coupled and i == 0 else m.floats(*shape) for i in range(count)]

    projection = [m.floats(2, 4), m.floats(2)] if projected else [None] * 2
    return [
        *gates(4, 3),
        *gates(4, width),
        *(gates(4, count=3) if peepholes else [None] * 3),
        *gates(4),
        *projection,
    ]


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("variant", ["plain", "clipped", "coupled", "peepholes", "projected", "normalised"])
def test_lstm(variant, time_major):
    m = Random()
    weights = lstm_weights(m, variant == "coupled", variant == "peepholes", variant == "projected")
    states = [m.tensor((2, n), isVariable=True) for n in (2 if variant == "projected" else 4, 4)]
    norms = [m.floats(4) if variant == "normalised" else None for _ in range(4)]
    inputs = [m.x(*(5, 2)[:: 1 if time_major else -1], 3), *weights, *states, *norms]
    options = dict(fusedActivationFunction=4, timeMajor=time_major, cellClip=0.5 * (variant == "clipped"))
    m.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [m.y(3)], "UnidirectionalSequenceLSTM", **options)
    check(m, calls=3)


def test_an_lstm_needs_all_its_norms_or_none():
    m = Random()
    states = [m.tensor((2, 4), isVariable=True) for _ in range(2)]
    inputs = [m.x(2, 5, 3), *lstm_weights(m), *states, None, None, None, m.floats(4)]
    m.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [m.y(3)], "UnidirectionalSequenceLSTM")
    with pytest.raises(ValueError, match="a layer norm for each gate"):
        ak.load(m.file())


@pytest.mark.parametrize("merges", [False, True])
def test_bidirectional_lstm(merges):
    m = Random()
    states = [m.tensor((2, 4), isVariable=True) for _ in range(4)]
    inputs = [m.x(5, 2, 3), *lstm_weights(m), *lstm_weights(m, peepholes=True), *states, *[None] * 9]
    outputs, options = (
        [m.y(3) for _ in range(2 - merges)],
        dict(fusedActivationFunction=4, mergeOutputs=merges),
    )
    m.operator("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "BidirectionalSequenceLSTM", **options)
    check(m, calls=2)


def test_a_segmenters_tail():
    """Our label's score is within a step of LiteRT's best."""
    m = Random(0, "uint8")
    grid = m.grid()
    scores = m.tensor((1, 17, 25, 6), "uint8", grid)
    m.operator(
        "RESIZE_BILINEAR",
        [m.x(1, 3, 4, 6, grid=grid), [17, 25]],
        [scores],
        "ResizeBilinear",
        alignCorners=True,
    )
    m.operator("ARG_MAX", [scores, I32(3)], [m.tensor((1, 17, 25), "int64")], "ArgMax", outputType=4)
    network = ak.load(m.file())
    (theirs,) = litert(m.file(scores))(m.arrays)
    assert (theirs.max(3) - np.take_along_axis(theirs, network(*m.arrays)[..., None], 3)[..., 0]).max() <= 1
    assert network.plan(*m.arrays).steps[-1].algorithm == "labels"


def test_rnn():
    m = Random()
    inputs = [m.x(2, 5, 3), m.floats(4, 3), m.floats(4, 4), m.floats(4), m.tensor((2, 4), isVariable=True)]
    m.operator("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [m.y(3)], "SequenceRNN", fusedActivationFunction=4)
    check(m, calls=2)


def chooser(condition):
    m = Random()
    for name in "EXP", "NEG":
        branch = Writer(m)
        branch.operator(name, [branch.input(m.floats(3))], [branch.tensor((3,))])
        branch.file()
    inputs = [m.input(np.array([condition])), m.x(3)]
    m.operator("IF", inputs, [m.tensor((3,))], "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    return m


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition):
    check(chooser(condition))


def repeater(start):
    m = Random()
    test, body = Writer(m), Writer(m)
    (i, _), (j, x) = ([w.input(np.array(0, I32)), w.input(m.floats(3))] for w in (test, body))
    test.file(test.operator("LESS", [i, I32(4)], [test.tensor((), "bool")]))
    count = body.operator("ADD", [j, I32(1)], [body.tensor((), "int32")], "Add")
    body.file(count, body.operator("MUL", [x, m.floats(3)], [body.tensor((3,))], "Mul"))
    inputs, outputs = [m.input(np.array(start, I32)), m.x(3)], [m.tensor((), "int32"), m.tensor((3,))]
    m.operator("WHILE", inputs, outputs, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    return m


@pytest.mark.parametrize("start", [0, 9])
def test_while(start):
    check(repeater(start))


@pytest.mark.parametrize("threshold", [-9.0, 2.6, 9.0])
@pytest.mark.parametrize(("regular", "classes"), [(False, 1), (False, 2), (True, 1)])
def test_detection(regular, classes, threshold):
    m = Random()
    options = dict(
        max_detections=12, max_classes_per_detection=classes, num_classes=3, detections_per_class=5
    )
    options |= dict(nms_score_threshold=threshold, nms_iou_threshold=0.1, use_regular_nms=regular)
    options |= dict(y_scale=10.0, x_scale=9.0, h_scale=5.0, w_scale=4.0)
    inputs = [m.x(1, 600, 4), m.x(1, 600, 4), m.rng.uniform(0.2, 0.8, (600, 4)).astype(np.float32)]
    outputs = [m.tensor() for _ in range(4)]
    m.operator("TFLite_Detection_PostProcess", inputs, outputs, custom=flexbuffers.Dumps(options))
    network = ak.load(m.file())
    ours, theirs = network(*m.arrays), litert(m.file())(m.arrays)
    assert [y.shape for y in ours] == [y.shape for y in theirs] == [info.shape for info in network.outputs]
    assert ours[3] == theirs[3]
    rows = int(ours[3][0]) * classes
    for y, wanted in zip(ours[:3], theirs, strict=False):
        np.testing.assert_allclose(y[0, :rows], wanted[0, :rows], atol=1e-5)
        assert not y[0, rows:].any()


def test_the_table_names_only_real_operators():
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    assert {name for name in TRANSLATIONS if name.isupper()} <= vars(BuiltinOperator).keys()
