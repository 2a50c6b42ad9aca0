"""Reads an ONNX file into a Model. It only translates."""

from .protobuf import parse, with_inferred_types
from .reader import describe, read

__all__ = ["describe", "parse", "read", "with_inferred_types"]
