"""Writes graphs in the peers' model formats."""
