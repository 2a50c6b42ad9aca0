"""The compiler: traces a function into a graph, rewrites that, and lowers it to one program."""

from .network import Network, compile
from .recording import step_name
from .traced import is_traced, lifted, numpy_step

__all__ = ["Network", "compile", "is_traced", "lifted", "numpy_step", "step_name"]
