"""Prints Markdown tables, which read well in a terminal and paste into a report."""

from collections.abc import Sequence


def show(caption: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is text, and the others are aligned as numbers."""
    if not rows:
        return
    widths = [max(3, *map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print(f"\n{caption}\n")
    for first, *rest in (head, rule, *rows):
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]), "|")
