"""Imports run one way, in Python and in C."""

import ast
import graphlib
import re

import pytest
from support import ROOT

pytestmark = pytest.mark.native

PACKAGE = ROOT / "src/armkernels"
CORE = PACKAGE / "_neon"

# Each may import those before it. Whatever is not listed stands on top of them all.
PYTHON_LAYERS = [
    "_core",
    "_system",
    "_sizes",
    "_checks",
    "_runtime",
    "_planner",
    "_program",
    "_weights",
    "_ops",
    "_graph",
    "_model",
    "_onnx",
    "_tflite",
]
# The runtime's headers say what a job is. Its sources reach drivers only through a back end's table.
C_MAY_INCLUDE = {
    "": set(),
    "simd": {""},
    "runtime": {"", "simd"},
    "kernels": {"", "simd", "runtime"},
    "drivers": {"", "simd", "runtime", "kernels"},
}


def imported_names(node, importer):
    """In full, whether the statement is relative or absolute."""
    if isinstance(node, ast.Import):
        return [tuple(alias.name.split(".")) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = *importer[: -node.level], *(node.module.split(".") if node.module else ())
        return [(*base, alias.name) for alias in node.names]
    return []


def python_imports():
    """For each module, those that it imports, anywhere in its text. Each is a tuple of names."""
    paths = {p.relative_to(PACKAGE).with_suffix("").parts: p for p in PACKAGE.rglob("*.py")}

    def module(name):
        return next((m for m in (name, (*name, "__init__")) if m in paths or m == ("_core",)), None)

    imports = {}
    for name, path in paths.items():
        imports[name] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for target in imported_names(node, ("armkernels", *name)):
                if target[0] == "armkernels":
                    imports[name].add(module(target[1:]) or module(target[1:-1]))
    return imports


def assert_no_cycle(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 20


def test_python_imports_run_one_way():
    def height(name):
        return PYTHON_LAYERS.index(name[0]) if name[0] in PYTHON_LAYERS else len(PYTHON_LAYERS)

    imports = python_imports()
    assert not [(name, other) for name in imports for other in imports[name] if height(other) > height(name)]
    assert_no_cycle(imports)


def test_c_includes_run_one_way():
    def folder(path):
        return "".join(path.relative_to(CORE).parts[:-1][:1])

    includes = {
        path: {
            path.parent / name if (path.parent / name).exists() else CORE / name
            for name in re.findall(r'#include "(.+)"', path.read_text(encoding="utf-8"))
        }
        for path in CORE.rglob("*.[ch]")
    }
    for path, headers in includes.items():
        assert set(map(folder, headers)) <= {folder(path), *C_MAY_INCLUDE[folder(path)]}, path
    assert_no_cycle(includes)
