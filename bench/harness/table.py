"""Markdown tables, which read well in a terminal and paste into a report."""

from collections.abc import Sequence


def markdown(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is text, and the others are aligned as numbers. Empty if there are no rows."""
    widths = [max(3, *map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = [
        [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for first, *rest in (head, rule, *rows)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def show(caption: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print(f"\n{caption}\n\n{markdown(head, rows)}")


def number(value: float) -> str:
    """To three digits, with no exponent."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
