"""Pieces of what a notebook shows inline. All text is escaped."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

from zoo.system.tables import Rows


@dataclass(frozen=True)
class Picture:
    """A PNG that a notebook displays when it is the value of a cell."""

    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


def element(tag: str, text: object) -> str:
    """Notebooks would read what lies between two dollar signs as mathematics."""
    shown = escape(str(text)).replace("$", "<span>$</span>")
    return f'<{tag} style="text-align: left">{shown}</{tag}>'


def image(png: bytes) -> str:
    return f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def side_by_side(sources: Mapping[str, str]) -> str:
    """Python source under each heading, coloured."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    colours = HtmlFormatter(noclasses=True, prestyles="color: black; overflow-x: auto")
    columns = (
        f'<div style="flex: 1 1 30em; min-width: 0">{element("b", heading)}'
        f"{highlight(source, PythonLexer(), colours)}</div>"
        for heading, source in sources.items()
    )
    return f'<div style="display: flex; flex-wrap: wrap; gap: 1em">{"".join(columns)}</div>'


def table(header: Sequence[str], rows: Rows) -> str:
    head = "".join(element("th", name) for name in header)
    body = "".join(f"<tr>{''.join(element('td', cell) for cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
