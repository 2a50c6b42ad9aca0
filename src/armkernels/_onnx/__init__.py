"""The ONNX front end. A file is read into plain nodes, which run as a function of traced arrays.

reader -> Model -> folding -> interpreter, which calls operators/ -> network
"""

from .network import _LoadedNetwork, load

__all__ = ["_LoadedNetwork", "load"]
