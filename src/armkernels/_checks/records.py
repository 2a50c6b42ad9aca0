"""Frozen dataclasses that cost little to import: `@dataclass` compiles six methods for each, used or not."""

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


R = TypeVar("R", bound="Record")


@functools.cache
def _as_dataclass(cls: type["Record"]) -> type:
    import dataclasses

    return dataclasses.make_dataclass(cls.__name__, cls.__match_args__, frozen=True)


class _FromDataclass:
    """What `dataclasses.asdict` and its like look for."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, _: object, cls: Any) -> Any:
        return getattr(_as_dataclass(cls), self._name)


def _first_init(self: "Record", *values: Any, **named: Any) -> None:
    """Puts one with the class's own signature in its place, which is several times quicker than a loop."""
    cls: Any = type(self)
    names, scope = cls.__match_args__, dict(cls._defaults)
    parameters = ", ".join(f"{name}={name}" if name in scope else name for name in names)
    stores = "".join(f"; _own[{name!r}] = {name}" for name in names)
    exec(f"def __init__(self, {parameters}): _own = self.__dict__{stores}", scope)
    cls.__init__ = scope["__init__"]
    cls.__init__(self, *values, **named)


@dataclass_transform(frozen_default=True)
class Record:
    """Its fields are its annotations, after its bases'. With `eq=False`, it and its heirs go by identity.

    It can't have an `__init__` of its own.
    """

    __match_args__: ClassVar[tuple[str, ...]] = ()
    _defaults: ClassVar[dict[str, Any]] = {}
    _values: ClassVar[Callable[[Any], Any]]
    if not TYPE_CHECKING:
        __dataclass_fields__, __dataclass_params__ = _FromDataclass(), _FromDataclass()

    def __init_subclass__(cls: Any, eq: bool = True) -> None:
        own = [
            name
            for name, kind in cls.__annotations__.items()
            if getattr(kind, "__origin__", 0) is not ClassVar
        ]
        cls.__match_args__ += tuple(own)  # type: ignore[misc]
        cls._defaults = cls._defaults | {name: vars(cls)[name] for name in own if name in vars(cls)}
        cls._values = operator.attrgetter("__class__", *cls.__match_args__)
        cls.__init__ = _first_init
        if not eq:
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__

    def __eq__(self, other: object) -> bool:
        values = type(self)._values
        return values(self) == values(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(type(self)._values(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__match_args__)
        return f"{type(self).__qualname__}({fields})"

    def __setattr__(self, name: str, _: object = None) -> None:
        import dataclasses

        raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")

    __delattr__ = __setattr__


def replace(record: R, **changes: Any) -> R:
    return type(record)(**{name: getattr(record, name) for name in record.__match_args__} | changes)
