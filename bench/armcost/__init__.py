"""Models the time of a Python call on an ARM board, from an emulated run. See ../README.md."""
