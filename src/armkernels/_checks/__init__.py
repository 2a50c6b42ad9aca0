"""Checks of arguments and arrays. Each error names the argument, what came and what was expected."""
