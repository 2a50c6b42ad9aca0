"""`python -m armkernels run`: starts an application as Python would, with armkernels for its engine."""

import builtins
import os
import pkgutil
import runpy
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType

from ._runtime import set_num_threads
from .compat import _settings, install

_HEAD_BYTES = 1024  # enough for an installer's launcher, which is a line of sh if Python's path is long


def find_script(name: str) -> str:
    """A file, a folder or archive with a __main__.py, or else a command. Raises ValueError."""
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    # A folder of data is often named after the command that it is for.
    is_here = os.path.exists(os.path.join(name, "__main__.py") if os.path.isdir(name) else name)
    path = name if is_here else shutil.which(name, path=folders)
    if path is None:
        raise ValueError(f"{name!r} is neither a Python script nor a command on PATH")
    if os.path.isfile(path) and pkgutil.get_importer(path) is None:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
        first, _, rest = head.partition(b"\n")
        is_python = b"python" in first or rest.startswith(b"'''exec'") or name.endswith(".py")
        if b"\0" in head or (not is_python and (first.startswith(b"#!") or not is_here)):
            raise ValueError(f"{path!r} is not a Python script")
    return path


def prepare(precision: str | None, threads: int | None) -> None:
    if threads is not None:
        set_num_threads(threads)
    install()
    _settings.export(precision, threads)


def run_module(name: str, arguments: Sequence[str]) -> None:
    _new_main(["-m", *arguments])
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]  # what Python itself calls


def run_script(path: str, arguments: Sequence[str]) -> None:
    main, whole = _new_main([path, *arguments]), os.path.abspath(path)
    has_own_folder = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    if has_own_folder:
        del sys.path[0]  # the current folder, from `python -m`
    if pkgutil.get_importer(whole) is not None:
        sys.path.insert(0, whole)
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        return
    if has_own_folder:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    loader = SourceFileLoader("__main__", whole)
    vars(main).update(__file__=whole, __cached__=None, __loader__=loader)
    exec(compile(loader.get_data(whole), whole, "exec"), vars(main))


def _new_main(argv: list[str]) -> ModuleType:
    """Unlike `runpy.run_path`'s, it outlasts the last line, since threads and pools may still pickle."""
    sys.argv[:] = argv
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    return main
