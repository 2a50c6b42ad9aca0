"""Layers"""

import struct
from typing import Any

import numpy as np

from .._model.model import frozen
from .constants import grid_of
from .flatbuffer import flexible_numbers
from .graph import NCHW, Call, Operand, translates

_PADDINGS = {0: "SAME_UPPER", 1: "VALID"}
_LAST_AXIS_FIRST = 3, 0, 1, 2
_FEW_RESHAPES, _FEW_FILTERS = 4, 256  # with more filters, doubling their length costs more than the transform
_POOLS = {"AVERAGE_POOL_2D": "AveragePool", "MAX_POOL_2D": "MaxPool", "L2_POOL_2D": "AveragePool"}


def _window(padding: int, *strides: int) -> dict[str, Any]:
    if padding not in _PADDINGS:
        raise ValueError(f"its padding, number {padding}, is neither SAME nor VALID")
    return {"auto_pad": _PADDINGS[padding], "strides": strides}


def _bias(call: Call, position: int = 2, x: int = 0) -> Operand:
    """One of integers counts in steps of the layer's sums, whatever its own scales say."""
    if not call.has(position):
        return ""
    if call.tensor(position).dtype.kind == "f":
        return call.real(position)
    if not (call.tensor(x).is_quantised and call.tensor(1).is_quantised):
        raise ValueError("its bias has integers, but its input and weights are not both quantised")
    steps = call.tensor(x).scales[0] * grid_of(call.tensor(1))[0]
    if call.is_constant(position):
        return frozen((call.graph.values(call.index(position)) * steps.astype(float)).astype(np.float32))
    return call.node("DequantizeLinear", call.stored(position), steps, axis=0)


@translates("CONV_2D")
def conv(call: Call) -> None:
    padding, across, down, activation, *dilations = call.options("biibii", ones=(4, 5))
    groups = call.shape(0, 4)[3] // max(call.shape(1, 4)[3], 1)
    inputs = call.real(0, NCHW), call.real(1, NCHW), _bias(call)
    window = _window(padding, down, across)
    y = call.node("Conv", *inputs, **window, dilations=tuple(dilations[::-1]), group=max(groups, 1))
    call.give(y, NCHW, activation)


@translates("DEPTHWISE_CONV_2D")
def depthwise_conv(call: Call) -> None:
    padding, across, down, _, activation, *dilations = call.options("biiibii", ones=(5, 6))
    inputs = call.real(0, NCHW), call.real(1, _LAST_AXIS_FIRST), _bias(call)
    window = _window(padding, down, across)
    y = call.node("Conv", *inputs, **window, dilations=tuple(dilations[::-1]), group=call.shape(0, 4)[3])
    call.give(y, NCHW, activation)


@translates("CONV_3D")
def conv_3d(call: Call) -> None:
    padding, deep, across, down, activation, apart, wide, high = call.options("biiibiii", ones=(5, 6, 7))
    x = call.node("Transpose", call.real(0), perm=(0, 4, 1, 2, 3))
    inputs = x, call.real(1, (4, 3, 0, 1, 2)), _bias(call)
    y = call.node("Conv", *inputs, **_window(padding, deep, down, across), dilations=(apart, high, wide))
    call.give(call.node("Transpose", y, perm=(0, 2, 3, 4, 1)), None, activation)


def _spread(call: Call, x: int, bias: int, window: dict[str, Any], size: tuple[int, ...] = ()) -> str:
    """With no size, the result is as large as the padding allows."""
    inputs = call.real(x, NCHW), call.real(1, _LAST_AXIS_FIRST), _bias(call, bias, x)
    if size:
        return call.node("ConvTranspose", *inputs, **window, output_shape=size)
    gaps = tuple(max(s - k, 0) for s, k in zip(window["strides"], call.shape(1, 4)[1:3], strict=True))
    return call.node("ConvTranspose", *inputs, **window, output_padding=gaps)


@translates("TRANSPOSE_CONV")
def transpose_conv(call: Call) -> None:
    """A computed output shape must be the one that Keras infers."""
    padding, across, down, activation = call.options("biib")
    window = _window(padding, down, across)
    if call.is_constant(0):
        y = _spread(call, 2, 3, window, tuple(call.ints(0)[1:3]))
    else:  # the reshape only checks
        y = call.node("Reshape", _spread(call, 2, 3, window), call.node("Gather", call.stored(0), NCHW))
    call.give(y, NCHW, activation)


@translates("Convolution2DTransposeBias")
def mediapipe_transpose_conv(call: Call) -> None:
    """MediaPipe's custom operator."""
    if len(call.operator.custom_options) < 12:
        raise ValueError("its options must be three integers")
    padding, across, down = struct.unpack_from("<3i", call.operator.custom_options)
    call.give(_spread(call, 0, 2, _window(padding - 1, down, across)), NCHW)  # C's enum starts at "unknown"


def _before_reshapes(call: Call) -> Call | None:
    """What makes the values of its first input."""
    for _ in range(_FEW_RESHAPES):
        maker = call.graph.makers.get(call.index(0))
        if not maker or maker.operator.name not in ("RESHAPE", "SQUEEZE"):
            return maker
        call = maker
    return None


def _with_fourier_transform(call: Call) -> tuple[str, str, int] | None:
    """A few filters on a spectrum's real part, as BirdNET has, are as well filters on the signal.

    Returns the signal, those filters, and their length.
    """
    part = _before_reshapes(call)
    if not part or part.operator.name not in ("CAST", "REAL") or part.result.type != "float32":
        return None
    if not (maker := _before_reshapes(part)) or maker.operator.name != "RFFT2D":
        return None
    (count, bins), (height, length) = call.shape(1, 2), maker.ints(1)
    fits = maker.tensor(0).shape_signature[-2:] == (height, length) and (height, bins) == (1, length // 2 + 1)
    if not (fits and count <= _FEW_FILTERS and call.is_constant(1)):
        return None
    if (values := call.graph.values(call.index(1))).dtype != np.float32:
        return None
    filters = frozen(np.fft.fft(values.astype(float), length).real.astype(np.float32))
    return maker.real(0), call.builder.name_of(filters), length


@translates("FULLY_CONNECTED")
def fully_connected(call: Call) -> None:
    activation, is_shuffled, keeps_axes = call.options("bb?")
    if is_shuffled:
        raise ValueError("shuffled weights are not supported")
    x, weights, width = call.real(0), call.real(1), call.shape(1, 2)[1]
    if not keeps_axes and (folded := _with_fourier_transform(call)):
        x, weights, width = folded
    if not keeps_axes and call.tensor(0).shape[1:] != (width,):
        x = call.node("Reshape", x, [-1, width])
    call.give(call.node("Gemm", x, weights, _bias(call), transB=1), None, activation)


@translates("BATCH_MATMUL")
def batch_matmul(call: Call) -> None:
    def operand(position: int, is_transposed: bool) -> str:
        rank = len(call.tensor(position).shape)
        return call.real(position, (*range(rank - 2), rank - 1, rank - 2) if is_transposed else None)

    call.give(call.node("MatMul", *map(operand, (0, 1), call.options("??"))))


@translates(*_POOLS)
def pool(call: Call) -> None:
    padding, across, down, width, height, activation = call.options("biiiib")
    x, name, window = call.real_on_output_grid(NCHW), call.operator.name, _window(padding, down, across)
    x = call.node("Mul", x, x) if name == "L2_POOL_2D" else x
    y = call.node(_POOLS[name], x, **window, kernel_shape=(height, width))
    call.give(call.node("Sqrt", y) if name == "L2_POOL_2D" else y, NCHW, activation)


@translates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(call: Call) -> None:
    is_linear = call.operator.name == "RESIZE_BILINEAR"
    aligns, centres = call.options("ii??" if is_linear else "??")[-2:]
    if aligns and centres:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    way = "align_corners" if aligns else "half_pixel" if centres else "asymmetric"
    y = call.node(
        "Resize",
        *(call.real_on_output_grid(NCHW), "", "", call.stored(1)),
        axes=(2, 3),
        mode="linear" if is_linear else "nearest",
        coordinate_transformation_mode=way,
        nearest_mode="floor" if way == "asymmetric" else "round_prefer_ceil",
    )
    call.give(y, NCHW)


@translates("SOFTMAX")
def softmax(call: Call) -> None:
    (beta,), order = call.options("f"), call.shared_order([0])
    x = call.real(0, order)
    x = x if beta == 1 else call.node("Mul", x, np.float32(beta))
    call.give(call.node("Softmax", x, axis=1 if order else -1), order)


@translates("LOG_SOFTMAX")
def log_softmax(call: Call) -> None:
    call.give(call.node("LogSoftmax", call.real(0), axis=-1))


@translates("L2_NORMALIZATION")
def l2_normalization(call: Call) -> None:
    norm = call.node("Max", call.node("ReduceL2", call.real(0), [-1]), np.float32(1e-6))
    call.give(call.node("Div", call.real(0), norm))


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(call: Call) -> None:
    radius, bias, alpha, beta = call.options("ifff")
    size = 2 * radius + 1
    call.give(call.node("LRN", call.real(0, NCHW), size=size, bias=bias, alpha=alpha * size, beta=beta), NCHW)


@translates("TFLite_Detection_PostProcess")
def detection_post_process(call: Call) -> None:
    """A custom operator. Rows beyond its count are zeros."""
    given: dict[str, Any] = {"detections_per_class": 100, "use_regular_nms": 0}
    given |= flexible_numbers(bytes(call.operator.custom_options))
    names = "max_detections", "max_classes_per_detection", "num_classes", "detections_per_class"
    names += "use_regular_nms", "nms_score_threshold", "nms_iou_threshold"  # type: ignore[assignment]
    scales = "y_scale", "x_scale", "h_scale", "w_scale"
    if missing := [name for name in (*names, *scales) if name not in given]:
        raise ValueError(f"it lacks its option {missing[0]}")
    attributes = {name: given[name] for name in names} | {"scales": tuple(given[name] for name in scales)}
    call.give_stored(*call.nodes(4, "tflite.DetectionPostProcess", *map(call.real, range(3)), **attributes))
    rows = int(given["max_detections"] * given["max_classes_per_detection"])
    call.graph.shapes |= zip(call.operator.outputs, [(1, rows, 4), (1, rows), (1, rows), (1,)], strict=True)
