"""Finds attention that is spelled as two products with a softmax between them.

The rule walks back from the second product. Each value on its way must have no other reader.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._checks.arrays import FLOAT32, Shape
from ..._ops.attention import LARGEST_HEAD, Attention, Masking, Zeroing
from ..._ops.fallback import Numpy
from ..._ops.moves import Reshape, Transpose
from ..._ops.products import Product
from ..._ops.reductions import Normalise
from ..graph import Node
from .patterns import formula_of, origin_of
from .spelling import is_moderate


class _Choice(NamedTuple):
    """np.where between a value and one number."""

    condition: Node
    value: Node
    masking: Masking
    fill: float


def _as_choice(node: Node) -> _Choice | None:
    if origin_of(node) is not np.where or node.dtype != FLOAT32 or node.inputs[0].dtype != bool:
        return None
    assert isinstance(node.operation, Numpy)
    condition, *others = node.inputs
    values = [x for x in others if x.values is None or x.values.size != 1]
    if len(values) != 1 or values[0].dtype != FLOAT32 or values[0].shape != node.shape:
        return None
    # A Python number is not among the step's inputs, so the step is asked. NaN stands for the value.
    stand_ins = [np.float32(np.nan) if x is values[0] else x.values for x in others]
    picks = node.operation.function(np.array([False, True]), *stand_ins).ravel().tolist()
    if len(picks) != 2 or math.isnan(picks[0]) == math.isnan(picks[1]):
        return None
    if math.isnan(picks[1]):
        return _Choice(condition, values[0], Masking.FILL_WHERE_FALSE, picks[0])
    return _Choice(condition, values[0], Masking.FILL_WHERE_TRUE, picks[1])


def _before_reshapes(node: Node) -> Node:
    """Those that only regroup the batch axes."""
    while isinstance(node.operation, Reshape) and node.users == 1:
        if node.inputs[0].shape[-2:] != node.shape[-2:]:
            break
        node = node.inputs[0]
    return node


def _before_scaling(node: Node) -> tuple[Node, float]:
    scale = 1.0
    while node.users == 1 and (formula := formula_of(node)) in ("multiply", "divide"):
        x, k = node.inputs if formula == "divide" or node.inputs[0].values is None else node.inputs[::-1]
        if k.number is None or not is_moderate(k.number) or len(x.shape) != len(node.shape):
            break
        node, scale = x, scale * k.number if formula == "multiply" else scale / k.number
    return node, scale


def _is_product(node: Node) -> bool:
    return isinstance(node.operation, Product) and all(len(x.shape) >= 2 for x in node.inputs)


def _as_scores(node: Node) -> tuple[Node, float] | None:
    """The product that it is a multiple of."""
    node, scale = _before_scaling(_before_reshapes(node))
    node = _before_reshapes(node)
    return (node, scale) if _is_product(node) and node.users == 1 else None


def _as_masked(node: Node) -> _Choice | None:
    """A mask that is added counts as a choice too."""
    if node.users > 1:
        return None
    if formula_of(node) == "add":
        for scores, mask in node.inputs, node.inputs[::-1]:
            if _as_scores(scores) and scores.shape == node.shape:
                return _Choice(mask, scores, Masking.ADD, 0)
    return _as_choice(node)


def _as_softmax(weights: Node) -> tuple[Node, Zeroing] | None:
    """Its argument. PyTorch follows it with where(isnan(weights), 0, weights)."""
    weights, zeroing, users = _before_reshapes(weights), Zeroing.NO_ROWS, 1
    if weights.users == 1 and (choice := _as_choice(weights)):
        test = choice.condition
        if origin_of(test) is not np.isnan or test.inputs != (choice.value,) or test.users > 1:
            return None
        if (choice.masking, choice.fill) != (Masking.FILL_WHERE_TRUE, 0):
            return None
        weights, zeroing, users = choice.value, Zeroing.NAN_ROWS, 2
    is_softmax = weights.operation == Normalise((len(weights.shape) - 1,)) and weights.users == users
    return (weights.inputs[0], zeroing) if is_softmax else None


def _flipped(x: Node) -> Node:
    rank = len(x.shape)
    operation = Transpose((*range(rank - 2), rank - 1, rank - 2))
    return Node(operation, [x], operation.shape(x.shape), x.dtype, x.name)


def _with_batch(x: Node, batch: Shape) -> Node:
    shape = *batch, *x.shape[-2:]
    return Node(Reshape(shape), [x], shape, x.dtype, x.name)


def _attention(node: Node, weights: Node, v: Node, is_flipped: bool) -> Node | None:
    if not (softmax := _as_softmax(weights)):
        return None
    scores = _before_reshapes(softmax[0])
    masked = _as_masked(scores)
    if not (found := _as_scores(masked.value if masked else scores)):
        return None
    product, scale = found
    (q, q_scale), (k, k_scale) = map(_before_scaling, product.inputs)
    v = _flipped(v) if is_flipped else v
    if q.shape[-1] > LARGEST_HEAD or v.shape[-1] > LARGEST_HEAD or q.shape[-1] == 0:
        return None
    # The step takes the batch axes that the mask was made for.
    batch, result_batch = scores.shape[:-2], node.shape[:-2]
    regroups = not product.shape[:-2] == batch == weights.shape[:-2]
    if regroups:
        if not (q.shape[:-2] == k.shape[:-2] and v.shape[:-2] == weights.shape[:-2]):
            return None  # some are broadcast
        q, k, v = (_with_batch(x, batch) for x in (q, k, v))
    masking, fill = (masked.masking, masked.fill) if masked else (Masking.UNMASKED, 0)
    operation = Attention(scale * q_scale * k_scale, masking, fill, softmax[1])
    inputs = [q, _flipped(k), v, *([masked.condition] if masked else [])]
    shape = *(batch if regroups else result_batch), q.shape[-2], v.shape[-1]
    result = Node(operation, inputs, shape, node.dtype, node.name)
    result = _with_batch(result, result_batch) if regroups else result
    return _flipped(result) if is_flipped else result


def join_attention(node: Node) -> Node | None:
    if not _is_product(node):
        return None
    a, b = node.inputs
    rank = len(b.shape)
    # Convolutional networks, whose channels come first, have v.T @ weights.T.
    is_flipped = b.users == 1 and b.operation == Transpose((*range(rank - 2), rank - 1, rank - 2))
    return _attention(node, a, b, False) or (_attention(node, b.inputs[0], a, True) if is_flipped else None)
