"""Other engines' Python interfaces, `onnxruntime` and `litert`, for applications written for them."""

from ._aliases import install

__all__ = ["install"]
