"""A feature pyramid enlarges one image, joins it to another, and mixes their channels with a 1x1 layer.

The first image's share of that layer gives the same values before it is enlarged, for a quarter of the work.
"""

import numpy as np

from ..._checks.records import replace
from ..._ops.convolution import Convolution
from ..._ops.moves import Concatenate
from ..._ops.resize import Resize
from ..._sizes import present
from ..._weights.epilogue import NOTHING
from ..graph import Node

_FEWEST_CHANNELS = 16  # with fewer, or with twice as many filters, the products cost less than another image


def _is_pointwise(conv: Convolution) -> bool:
    filters = conv.filters
    unpadded = isinstance(conv.padding, str) or not np.any(conv.padding)
    is_plain = filters.groups == 1 and filters.input_factors is None
    return filters.weight.shape[2:] == conv.stride == (1, 1) and unpadded and is_plain


def _is_enlarged(part: Node, conv: Convolution) -> bool:
    resize, axis = part.operation, conv.channel_axis(len(part.shape))
    return (
        isinstance(resize, Resize)
        and not resize.bilinear  # whose weights of zero would make NaN of other infinities
        and resize.channels_last == conv.channels_last
        and part.users == 1
        and present(part.shape[axis]) >= max(_FEWEST_CHANNELS, conv.filters.count / 2)
        and np.prod(present(part.shape)) >= 2 * np.prod(present(part.inputs[0].shape))
    )


def mix_before_enlarging(node: Node) -> Node | None:
    conv = node.operation
    if not isinstance(conv, Convolution) or len(node.inputs) > 1 or conv.epilogue.residual_is_late:
        return None
    (joined,), axis = node.inputs, conv.channel_axis(len(node.shape))
    if (
        joined.operation != Concatenate(axis)
        or joined.users > 1
        or len(joined.inputs) < 2
        or not _is_pointwise(conv)
    ):
        return None

    def of_channels(operation: Convolution | Concatenate, inputs: list[Node], count: int) -> Node:
        shape = inputs[0].shape
        return Node(operation, inputs, (*shape[:axis], count, *shape[axis + 1 :]), node.dtype, node.name)

    filters, parts = conv.filters, list(joined.inputs)
    for end in 0, -1:
        if _is_enlarged(parts[end], conv):
            enlarged = parts.pop(end)
            count, others = int(enlarged.shape[axis]), filters.weight.shape[1] - int(enlarged.shape[axis])
            own, rest = (
                (slice(count), slice(count, None)) if end == 0 else (slice(others, None), slice(others))
            )
            first = filters._replace(weight=filters.weight[:, own], bias=np.zeros_like(filters.bias))
            small = of_channels(
                replace(conv, filters=first, epilogue=NOTHING), [*enlarged.inputs], filters.count
            )
            assert enlarged.operation
            share = node.but(enlarged.operation, small, name=enlarged.name)
            x = parts[0] if len(parts) == 1 else of_channels(Concatenate(axis), parts, others)
            return node.but(replace(conv, filters=filters._replace(weight=filters.weight[:, rest])), x, share)
    return None
