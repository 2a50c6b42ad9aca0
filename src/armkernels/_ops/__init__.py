"""A module for each operation: its checks, its result's shape, its steps and its public function."""

from .arithmetic import activate, leak
from .reductions import normalise

__all__ = ["activate", "leak", "normalise"]
