"""Each kind of thing in which Python keeps state, read and written as if it were a dict."""

import pickle
import random
import types
from typing import Any, TypeAlias

import numpy as np

from .._weights.frozen import frozen

Contents: TypeAlias = dict[Any, Any]

ABSENT = object()
_FIELDS = {types.CellType: ("cell_contents",), types.FunctionType: ("__defaults__", "__kwdefaults__")}


class Holder:
    def __init__(self, subject: Any, name: str, names: set[str] | None = None) -> None:
        """With `names`, only those keys count."""
        self.subject, self.name, self.names = subject, name, names

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, changes: Contents) -> None:
        """A value of `ABSENT` removes its key."""
        raise NotImplementedError

    def describe(self, key: Any) -> str:
        return self.name

    def _named(self, contents: Contents) -> Contents:
        names = self.names
        return contents if names is None else {key: item for key, item in contents.items() if key in names}


class Items(Holder):
    """Of a dict, or of a module's globals, which have no name of their own."""

    def read(self) -> Contents:
        return self._named(dict(dict.items(self.subject)))

    def write(self, changes: Contents) -> None:
        for key, value in changes.items():
            if value is ABSENT:
                self.subject.pop(key, None)
            else:
                self.subject[key] = value

    def describe(self, key: Any) -> str:
        return f"{self.name}[{key!r}]" if self.name else str(key)


class Attributes(Holder):
    """They are reached without running the subject's own `__getattr__` or `__setattr__`."""

    def _fields(self) -> dict[str, Any]:
        kind = type(self.subject)
        if kind in _FIELDS:
            return {name: vars(kind)[name] for name in _FIELDS[kind]}
        slotted = (vars(base) for base in kind.__mro__ if vars(base).get("__slots__"))
        return {k: v for each in slotted for k, v in each.items() if type(v) is types.MemberDescriptorType}

    def _dict(self) -> Any:
        try:
            return object.__getattribute__(self.subject, "__dict__")
        except AttributeError:
            return {}

    def read(self) -> Contents:
        contents = dict(self._dict())
        for name, field in self._fields().items():
            try:
                contents[name] = field.__get__(self.subject)
            except (AttributeError, ValueError):  # not set yet
                continue
        return self._named(contents)

    def write(self, changes: Contents) -> None:
        fields, subject = self._fields(), self.subject
        for key, value in changes.items():
            if key in fields:
                fields[key].__delete__(subject) if value is ABSENT else fields[key].__set__(subject, value)
            elif isinstance(subject, type):
                delattr(subject, key) if value is ABSENT else setattr(subject, key, value)
            else:
                Items(self._dict(), "").write({key: value})

    def describe(self, key: Any) -> str:
        return self.name if key == "cell_contents" else str(key)


class Bound(Holder):
    """The positional arguments of a `functools.partial`."""

    def read(self) -> Contents:
        return {None: self.subject.args}

    def write(self, changes: Contents) -> None:
        partial = self.subject
        partial.__setstate__((partial.func, changes[None], partial.keywords, vars(partial)))


class Members(Holder):
    """Of a list, a deque or a set, by position."""

    def read(self) -> Contents:
        return dict(enumerate(list(self.subject)))

    def write(self, changes: Contents) -> None:
        members = [item for _, item in sorted((self.read() | changes).items()) if item is not ABSENT]
        if isinstance(self.subject, list):
            self.subject[:] = members
        else:
            self.subject.clear()
            (self.subject.update if isinstance(self.subject, set) else self.subject.extend)(members)


class Values(Holder):
    """Of an array. Layers that are made from it share the copy."""

    def read(self) -> Contents:
        return {None: frozen(np.asarray(self.subject), self.subject.dtype)}

    def write(self, changes: Contents) -> None:
        if self.subject.flags.writeable:  # otherwise it was changed through another view
            np.copyto(self.subject, changes[None])


class Draws(Holder):
    """A random generator's state."""

    def read(self) -> Contents:
        source = self.subject
        if isinstance(source, random.Random):
            return {None: pickle.dumps(source.getstate())}
        is_bits = isinstance(source, np.random.BitGenerator)
        return {None: pickle.dumps(source.state if is_bits else source.get_state(legacy=False))}

    def write(self, changes: Contents) -> None:
        """What was drawn stays drawn, or another thread might get the same numbers twice."""
