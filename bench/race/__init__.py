"""Races armkernels against other libraries. `python -m bench` is its command."""
