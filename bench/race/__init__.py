"""Races armkernels against other libraries, on networks, layers and moves that are built here."""
