"""Calls `install` as a child process starts. armkernels and NumPy wait until it imports an engine."""

import importlib.machinery
import importlib.util
import os
import sys


def _install() -> None:
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_aliases.py")
    if (spec := importlib.util.spec_from_file_location("armkernels_aliases", path)) and spec.loader:
        aliases = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(aliases)
        aliases.install()


def _import_hidden() -> None:
    """The sitecustomize that Python would have found without this one, such as Debian's."""
    others = [folder for folder in sys.path if not folder.endswith(os.path.join("compat", "_startup"))]
    if (spec := importlib.machinery.PathFinder.find_spec(__name__, others)) and spec.loader:
        sys.modules[__name__] = hidden = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(hidden)


if __name__ == "sitecustomize":
    _install()
    _import_hidden()
