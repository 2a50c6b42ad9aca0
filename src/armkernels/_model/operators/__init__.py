"""ONNX's operators, as short functions of arrays or traced arrays. table.py says how to write one."""

from . import (
    activations,
    arithmetic,
    attention,
    control,
    convolution,
    detection,
    detection_tflite,
    images_microsoft,
    indexing,
    matrices,
    normalisation,
    pooling,
    quantised,
    quantised_microsoft,
    random,
    recurrent,
    reductions,
    resizing,
    sampling,
    sequences,
    shapes,
    signals,
    transformers_microsoft,
)
from .steps import current_node
from .table import TABLE, Operator, Tensor, find, node_problems

# Importing a family fills the table. The documentation lists them in this order.
FAMILIES = (
    convolution,
    matrices,
    pooling,
    resizing,
    sampling,
    normalisation,
    activations,
    arithmetic,
    reductions,
    shapes,
    indexing,
    detection,
    recurrent,
    signals,
    attention,
    transformers_microsoft,
    control,
    sequences,
    random,
    quantised,
    quantised_microsoft,
    detection_tflite,
    images_microsoft,
)

__all__ = ["FAMILIES", "TABLE", "Operator", "Tensor", "current_node", "find", "node_problems"]
