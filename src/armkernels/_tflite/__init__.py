"""Reads a TFLite file into a Model. It only translates, into the nodes that ONNX files use."""

from . import arithmetic, control, layers, moves, recurrent
from .graph import TRANSLATIONS
from .reader import read
from .schema import File, parse

# Importing a family fills TRANSLATIONS. The documentation lists them in this order.
FAMILIES = layers, arithmetic, moves, recurrent, control

__all__ = ["FAMILIES", "TRANSLATIONS", "File", "parse", "read"]
