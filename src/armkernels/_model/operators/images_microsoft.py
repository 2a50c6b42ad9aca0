"""What ONNX Runtime adds for images"""

from collections.abc import Callable, Iterator

import numpy as np

from ..model import ModelNode, quoted
from .activations import hard_sigmoid, leaky_relu, relu, sigmoid
from .common import fits_into, like, per_channel
from .convolution import conv_window, convolve
from .table import Ints, Tensor, operator
from .windows import AutoPad

# Each with the number of its parameters.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "": (lambda x: x, 0),
    "Clip": (lambda x, low, high: np.clip(x, like(x, low), like(x, high)), 2),
    "HardSigmoid": (lambda x, alpha, beta: hard_sigmoid(x, alpha=alpha, beta=beta), 2),
    "LeakyRelu": (lambda x, alpha: leaky_relu(x, alpha=alpha), 1),
    "Relu": (relu, 0),
    "Sigmoid": (sigmoid, 0),
    "Tanh": (np.tanh, 0),
}


def _check_activation(node: ModelNode) -> Iterator[str]:
    name, given = node.attributes.get("activation", ""), len(node.attributes.get("activation_params", ()))
    if name not in _ACTIVATIONS:
        yield f"does not support the activation {quoted(name)}"
    elif (count := _ACTIVATIONS[name][1]) not in (0, given):
        yield f"needs {count} activation_params for {name}, got {given}"


@operator("com.microsoft.FusedConv", check=_check_activation)
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    residual: Tensor = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = conv_window(x, weight, auto_pad, dilations, group, kernel_shape, pads, strides)
    y = convolve(window, auto_pad, group, x, weight, bias)
    function, count = _ACTIVATIONS[activation]
    return function(y if residual is None else y + fits_into(residual, y.shape), *activation_params[:count])


@operator("ImageScaler")
def image_scaler(x: Tensor, *, bias: tuple[float, ...] = (), scale: float = 1.0) -> Tensor:
    """Dropped from ONNX, but still in old files such as Tiny YOLOv2."""
    if x.dtype.kind != "f":
        raise TypeError(f"its input must be of floats, got {x.dtype}")
    y = x * like(x, scale)
    return y + per_channel(np.array(bias, x.dtype), x) if bias else y
