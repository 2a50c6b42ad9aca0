"""Fast neural networks and CNN kernels for ARM boards. NumPy arrays go in and come out."""

import importlib
from typing import TYPE_CHECKING, Any

from ._runtime import get_num_threads, info, set_num_threads

if TYPE_CHECKING:
    from . import winograd
    from ._graph import Network, compile
    from ._loading import load
    from ._ops.attention import attention
    from ._ops.conv import Conv2d, conv2d, conv_output_size, needs_im2col
    from ._ops.conv1d import Conv1d
    from ._ops.conv_transpose import ConvTranspose2d
    from ._ops.fitting import image_placement
    from ._ops.frames import from_image
    from ._ops.gather import embedding
    from ._ops.linear import Linear, matmul
    from ._ops.moves import transpose
    from ._ops.nms import nms
    from ._ops.pad import pad2d
    from ._ops.pooling import avg_pool2d, max_pool2d
    from ._ops.reductions import global_avg_pool2d, layer_norm, softmax
    from ._ops.resize import resize2d
    from ._ops.scale_add import expand_bias, scale_add
    from ._weights.folding import fold_batch_norm

__version__ = "0.2.0"

__all__ = [
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "Linear",
    "Network",
    "attention",
    "avg_pool2d",
    "compile",
    "conv2d",
    "conv_output_size",
    "embedding",
    "expand_bias",
    "fold_batch_norm",
    "from_image",
    "get_num_threads",
    "global_avg_pool2d",
    "image_placement",
    "info",
    "layer_norm",
    "load",
    "matmul",
    "max_pool2d",
    "needs_im2col",
    "nms",
    "pad2d",
    "resize2d",
    "scale_add",
    "set_num_threads",
    "softmax",
    "transpose",
    "winograd",
]

# Each module is imported when a program first uses it. Pickles look for _LoadedNetwork here.
_MODULES = {
    "compat": ["compat"],
    "winograd": ["winograd"],
    "_graph": ["Network", "compile"],
    "_loading": ["load"],
    "_model.network": ["_LoadedNetwork"],
    "_ops.attention": ["attention"],
    "_ops.conv": ["Conv2d", "conv2d", "conv_output_size", "needs_im2col"],
    "_ops.conv1d": ["Conv1d"],
    "_ops.conv_transpose": ["ConvTranspose2d"],
    "_ops.fitting": ["image_placement"],
    "_ops.frames": ["from_image"],
    "_ops.gather": ["embedding"],
    "_ops.linear": ["Linear", "matmul"],
    "_ops.moves": ["transpose"],
    "_ops.nms": ["nms"],
    "_ops.pad": ["pad2d"],
    "_ops.pooling": ["avg_pool2d", "max_pool2d"],
    "_ops.reductions": ["global_avg_pool2d", "layer_norm", "softmax"],
    "_ops.resize": ["resize2d"],
    "_ops.scale_add": ["expand_bias", "scale_add"],
    "_weights.folding": ["fold_batch_norm"],
}
_LAZY = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'armkernels' has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_LAZY[name]}")
    return globals().setdefault(name, module if name == _LAZY[name] else getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
