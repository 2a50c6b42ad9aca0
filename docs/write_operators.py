"""Write docs/operators.md from the tables of operators: `make docs`. A test checks that it is current."""

import inspect
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal, get_args, get_origin

from armkernels import _tflite
from armkernels._model import operators
from armkernels._model.model import NEWEST_OPSET, OLDEST_OPSET
from armkernels._model.operators import FAMILIES, TABLE, Operator

PAGE = Path(__file__).with_name("operators.md")
HEADER = f"""# Operators

`make docs` writes this page from the code. `ak.load` reads these {len(TABLE)} ONNX operators, in opsets \
{OLDEST_OPSET} to {NEWEST_OPSET},
and [TFLite's](#tflite) after them. It refuses any other, such as those of strings and of optional values.
[models.md](models.md) has the rules that they share, and `net.profile(x)` shows
which steps of a model run in NumPy."""
TFLITE_HEADER = f"""## TFLite

These {len(_tflite.TRANSLATIONS)} become the operators above, and share their kernels. \
[tflite.md](tflite.md) has the rest."""


def notes(operator: Operator) -> Iterator[str]:
    if operator.function.__doc__:
        yield " ".join(operator.function.__doc__.split())
    for name, parameter in operator.attributes.items():
        values = get_args(parameter.annotation)
        if get_origin(parameter.annotation) is Literal and len(values) == 1:
            yield f"`{name}` must be {values[0]}."


def section(family: ModuleType) -> Iterator[str]:
    newest = {name: versions[-1] for name, versions in sorted(TABLE.items())}
    members = {name: one for name, one in newest.items() if one.function.__module__ == family.__name__}
    yield f"## {inspect.getdoc(family)}"
    yield textwrap.fill(", ".join(members), 120)
    remarks = {name: " ".join(notes(operator)) for name, operator in members.items()}
    if any(remarks.values()):
        yield "\n".join(f"- **{name}**: {text}" for name, text in remarks.items() if text)


def tflite_section(family: ModuleType) -> Iterator[str]:
    members = {k: f for k, f in sorted(_tflite.TRANSLATIONS.items()) if f.__module__ == family.__name__}
    yield f"### {inspect.getdoc(family)}"
    yield textwrap.fill(", ".join(members), 120)
    if remarks := [f"- **{name}**: {f.__doc__}" for name, f in members.items() if f.__doc__]:
        yield "\n".join(remarks)


def page() -> str:
    onnx = (part for family in FAMILIES for part in section(import_module(f"{operators.__name__}.{family}")))
    tflite = (part for family in _tflite.FAMILIES for part in tflite_section(family))
    return "\n\n".join([HEADER, *onnx, TFLITE_HEADER, *tflite]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
