"""Gathers all that is wrong with a model, so that its user learns of it in one go."""

import contextlib
from collections.abc import Iterable, Iterator

from .model import quoted

_MOST_LINES = 200  # more than ONNX has operators that aren't supported


class Problems:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], list[str]] = {}

    def add_all(self, problems: Iterable[str], kind: str, name: str) -> None:
        """`kind` is what `name` names: a node, a weight and so on."""
        for problem in problems:
            self._places.setdefault((kind, problem), []).append(name)

    @contextlib.contextmanager
    def of(self, kind: str, name: str) -> Iterator[None]:
        """Note a ValueError, and go on."""
        try:
            yield
        except ValueError as error:
            self.add_all([str(error)], kind, name)

    def refuse(self) -> None:
        """Raise ValueError if there is any problem."""
        lines = [
            f"  {kind} {quoted(names[0])}{f' and {len(names) - 1} more' if names[1:] else ''}: {problem}"
            for (kind, problem), names in self._places.items()
        ]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"  and {len(lines) - _MOST_LINES} more problems"]
        if lines:
            raise ValueError("\n".join(["this model can't run:", *lines]))
