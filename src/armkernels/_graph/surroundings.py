"""Finds what a function can read or change besides its arguments: cells, globals, attributes and items.

An attribute or a global counts only if some code that was found has its name. That leaves alone the rest of
an application, which other threads may be at work on.
"""

import functools
import random
import sys
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._checks.arrays import Symbol
from .._weights.frozen import frozen_bytes
from .holders import Attributes, Bound, Draws, Holder, Items, Members, Values

_LIBRARIES = {*sys.stdlib_module_names, "armkernels", "numpy"} - {"__main__"}
_REFLECTION = {"getattr", "setattr", "vars", "__dict__"}  # with these, code may read any attribute
# Python uses these without their being named.
_IMPLICIT = {
    *("__call__", "__defaults__", "__kwdefaults__", "__wrapped__", "__get__", "__set__", "__getattr__"),
    *("__getitem__", "__setitem__", "__iter__", "__next__", "__enter__", "__exit__"),
}
_ATOMS = {bool, int, float, complex, str, bytes, type(None)}
_WRAPPED = "__func__", "__self__", "__wrapped__", "fget", "fset", "func", "args", "keywords"
_WRAPPERS = (
    *(types.MethodType, types.BuiltinMethodType, types.MethodWrapperType),
    *(staticmethod, classmethod, property, functools.cached_property),
    *(functools.partial, functools.partialmethod, type(functools.cache(len))),
)


@functools.cache
def _is_library(module: str | None) -> bool:
    """A user's module may have the name of a standard one."""
    top = (module or "").partition(".")[0]
    if top not in _LIBRARIES or top in ("armkernels", "numpy"):
        return top in _LIBRARIES
    folder = (random.__file__ or "").removesuffix("random.py")
    return (getattr(sys.modules.get(top), "__file__", None) or folder).startswith(folder)


def _names_in(code: types.CodeType) -> set[str]:
    names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
    return names.union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


class Surroundings:
    def __init__(self, function: object) -> None:
        self.holders: dict[int, Holder] = {}  # by the id of what each stands for
        self.stand_ins: dict[int, tuple[Symbol, str]] = {}  # the traced arrays that were found, and where
        self.iterators: dict[int, str] = {}  # their state can't be read, so these are only names
        self._names = set(_IMPLICIT)
        self._unnamed: dict[str, list[Any]] = defaultdict(list)  # attributes that no code has named yet
        self._seen: dict[int, Any] = {}
        self._instances: list[Attributes] = []
        self._pending: deque[tuple[Any, str]] = deque([(function, "the function")])
        while self._pending:
            value, name = self._pending.popleft()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, name)
            while not self._pending and self._instances and self._names & _REFLECTION:
                instance = self._instances.pop()
                instance.names = None
                self._pending += [(item, key) for key, item in instance.read().items()]

    def _visit(self, value: Any, name: str) -> None:
        kind = type(value)  # `isinstance` would ask a proxy, or a traced array
        if issubclass(kind, Symbol):
            self.stand_ins[id(value)] = value, name
        elif issubclass(kind, np.ndarray):
            is_fixed = frozen_bytes(value) or getattr(value, "mode", None) == "r"
            if value.dtype.kind in "biufc" and value.size and not is_fixed:
                self.holders[id(value)] = Values(value, name)
        elif issubclass(kind, np.random.Generator):
            self._pending.append((value.bit_generator, name))
        elif issubclass(kind, np.random.BitGenerator | np.random.RandomState) or kind is random.Random:
            self.holders[id(value)] = Draws(value, name)
        elif kind is types.FunctionType:
            self._function(value)
        elif issubclass(kind, _WRAPPERS):
            self._follow((getattr(value, part, None) for part in _WRAPPED), name)
            if issubclass(kind, functools.partial):
                self.holders[id(value)] = Bound(value, name)
        elif kind.__module__ in ("builtins", "itertools") and issubclass(kind, Iterator):
            self.iterators[id(value)] = name
        elif issubclass(kind, types.ModuleType):
            self._module(value)
        elif issubclass(kind, type):
            if not _is_library(str(value.__module__)):
                self._attributes(value, name)
                self._follow(value.__bases__, name)
        else:
            self._container(value, name)
            self._instance(value, name)

    def _follow(self, values: Iterable[Any], name: str) -> None:
        self._pending += [(value, name) for value in values if type(value) not in _ATOMS]

    def _learn(self, names: set[str]) -> None:
        for name in names - self._names:
            self._names.add(name)
            self._follow(self._unnamed.pop(name, ()), name)

    def _function(self, function: types.FunctionType) -> None:
        self._attributes(function, function.__name__)
        code, scope = function.__code__, function.__globals__
        if _is_library(scope.get("__name__")):
            return
        names = _names_in(code)
        self._learn(names)
        holder = self.holders.setdefault(id(scope), Items(scope, "", set()))
        if holder.names is not None:
            holder.names |= names
        self._pending += [(scope[name], name) for name in names if name in scope]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self.holders[id(cell)] = holder = Attributes(cell, name, {"cell_contents"})
            self._follow(holder.read().values(), name)

    def _module(self, module: types.ModuleType) -> None:
        if module is random:
            self._pending.append((random.random, "random"))
        elif module is np.random:
            self._pending.append((np.random.get_state, "np.random"))
        elif module is np:
            self._once_named("random", np.random)
        elif not _is_library(module.__name__) and "-packages" not in str(vars(module).get("__file__")):
            self._attributes(module, module.__name__)

    def _container(self, value: Any, name: str) -> None:
        kind = type(value)
        if issubclass(kind, dict):
            self.holders[id(value)] = holder = Items(value, name)
            self._follow(holder.read().values(), name)
        elif issubclass(kind, list | deque | set):
            self.holders[id(value)] = Members(value, name)
            self._follow(list(value), name)
        elif issubclass(kind, tuple | frozenset):
            self._follow(value, name)

    def _instance(self, value: Any, name: str) -> None:
        kind = type(value)
        module = str(kind.__module__)  # that of Cython's functions' type is a descriptor
        if module.partition(".")[0] == "armkernels":
            self._follow([getattr(value, "_function", None)], name)  # a network is traced with its caller
        elif module != "builtins":
            holder = self._attributes(value, name)
            self._pending.append((kind, name))
            if not _is_library(module) or kind is types.SimpleNamespace:
                self._instances.append(holder)

    def _attributes(self, value: Any, name: str) -> Attributes:
        holder = Attributes(value, name, None)
        for key, item in holder.read().items():
            self._once_named(key, item)
        holder.names = self._names
        self.holders[~id(value)] = holder  # a container may have attributes too
        return holder

    def _once_named(self, name: str, value: Any) -> None:
        if name in self._names:
            self._pending.append((value, name))
        else:
            self._unnamed[name].append(value)
