"""Attributes that are worked out on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` without its lock, which up to Python 3.11 a forked child may find held."""

    def __init__(self, method: Callable[[Any], T]) -> None:
        self._method = method

    def __get__(self, instance: Any, _: object = None) -> T:
        if instance is None:
            raise AttributeError(self._method.__name__)
        value: T = vars(instance).setdefault(self._method.__name__, self._method(instance))
        return value
