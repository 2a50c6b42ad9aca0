"""ONNX's operators, as short functions of arrays or traced arrays. table.py says how to write one."""

from .steps import current_node
from .table import FAMILIES, TABLE, Operator, Tensor, find, node_problems

__all__ = ["FAMILIES", "TABLE", "Operator", "Tensor", "current_node", "find", "node_problems"]
