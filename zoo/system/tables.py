"""Rows of text as a table for a terminal or for Markdown."""

import re
from collections.abc import Sequence

Rows = Sequence[Sequence[object]]


def number(x: float) -> str:
    return f"{x:z,.{0 if abs(x) >= 1000 else 1 if abs(x) >= 10 else 2 if abs(x) >= 0.1 else 3}f}"


def plain(header: Sequence[str], rows: Rows) -> str:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def markdown(header: Sequence[str], rows: Rows) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def escaped(text: str) -> str:
    """Escape text so that Markdown shows it literally."""
    special = r"[\\`*<>|&~$]|\](?=\()|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", " ".join(text.splitlines()))
