"""Reads an ONNX file into a Model. It only translates."""

from .protobuf import parse, parse_file, with_inferred_types
from .reader import describe, read

__all__ = ["describe", "parse", "parse_file", "read", "with_inferred_types"]
