"""Fast float32 CNN kernels for ARM boards. NumPy arrays go in and come out."""

from . import winograd
from ._conv import Conv2d, conv2d, conv_output_size, needs_im2col
from ._conv_transpose import ConvTranspose2d
from ._folding import fold_batch_norm
from ._frames import from_image
from ._linear import Linear, matmul
from ._pad import pad2d
from ._pooling import avg_pool2d, max_pool2d
from ._resample import global_avg_pool2d, resize2d
from ._runtime import get_num_threads, info, set_num_threads
from ._scale_add import expand_bias, scale_add
from ._transpose import transpose

__version__ = "0.1.0"

__all__ = [
    "Conv2d",
    "ConvTranspose2d",
    "Linear",
    "avg_pool2d",
    "conv2d",
    "conv_output_size",
    "expand_bias",
    "fold_batch_norm",
    "from_image",
    "get_num_threads",
    "global_avg_pool2d",
    "info",
    "matmul",
    "max_pool2d",
    "needs_im2col",
    "pad2d",
    "resize2d",
    "scale_add",
    "set_num_threads",
    "transpose",
    "winograd",
]
