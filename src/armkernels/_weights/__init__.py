"""Weights and what goes with them: folding, packing, and the epilogue's parameters."""
