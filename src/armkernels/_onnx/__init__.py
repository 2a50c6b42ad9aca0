"""Reads an ONNX file into a Model. It only translates."""

from .loading import load

__all__ = ["load"]
