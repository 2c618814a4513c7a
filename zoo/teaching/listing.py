"""Lays out source code for a terminal: aligns two versions of it, and folds long lines."""

from difflib import SequenceMatcher
from typing import NamedTuple

from rich.syntax import Syntax
from rich.text import Text

LEAST_SIMILARITY = 0.2  # below this, the lines that match are coincidences
OPENING, CLOSING = "([{", ")]}"
CONTINUED = " \\"  # ends a piece of code that could be mistaken for a whole statement
OPERATORS = ("for", "if", "else", "and", "or", "|", "&", "+", "-", "*", "/", "->")


class Block(NamedTuple):
    """A range of lines in each version. They are the same in both, or they replace each other."""

    same: bool
    lines: tuple[range, range]


def aligned(first: str, second: str) -> list[Block]:
    a, b = first.splitlines(), second.splitlines()
    matcher = SequenceMatcher(lambda line: not line, a, b, autojunk=False)
    if matcher.ratio() < LEAST_SIMILARITY and max(len(a), len(b)) > 20:
        return [Block(False, (range(len(a)), range(len(b))))]
    return [
        Block(change == "equal", (range(*bounds[:2]), range(*bounds[2:])))
        for change, *bounds in matcher.get_opcodes()
    ]


def highlighted(source: str) -> list[Text]:
    text = Syntax("", "python", theme="ansi_dark").highlight(source)
    text.justify = None  # Syntax pads each line to the full width
    return list(text.split(allow_blank=True))[: len(source.splitlines())]


def folded(line: Text, width: int) -> list[Text]:
    """Cuts a long line into pieces that fit. Continuation lines are indented."""
    indent = " " * min(len(line) - len(line.plain.lstrip()) + 4, width // 3)
    pieces, prose = [], line.plain.lstrip().startswith(("#", '"""'))
    while len(line) > width > len(indent) + 4:
        in_comment = line.plain.lstrip().startswith("#")
        is_prose = prose or in_comment
        cut = _best_cut(line.plain, width if is_prose else width - len(CONTINUED), is_prose)
        head, rest = line.divide([cut])
        head.rstrip()
        rest = rest[len(rest) - len(rest.plain.lstrip()) :]
        if not (is_prose or head.plain.endswith((",", *OPENING)) or rest.plain.startswith("#")):
            head.append(CONTINUED, "dim")
        pieces.append(head)
        if in_comment:
            line = Text.assemble(indent[4:], ("# ", "dim"), rest)
        else:
            line = Text.assemble(indent[4:] if prose else indent, rest)
    return [*pieces, line]


def _best_cut(line: str, width: int, prose: bool) -> int:
    """Cut prose at its last space, and code before its comment or at the shallowest nesting."""
    earliest = max(width // 3 + 4, len(line) - len(line.lstrip()) + 2)
    if not prose and len(line) - len(line.lstrip()) < (comment := line.find("  # ")) <= width:
        return comment
    depth = 0
    cuts: list[tuple[bool, float, int]] = []
    for i, character in enumerate(line[: width + 1]):
        if i >= earliest and character == " ":
            natural = line[i - 1] == "," or line[i + 1 :].partition(" ")[0] in OPERATORS
            cuts.append((True, 0, i) if prose else (natural, -depth, i))
        elif i >= earliest and not prose and line[i - 1] in OPENING and character not in CLOSING:
            cuts.append((True, -depth - 0.5, i))
        depth += (character in OPENING) - (character in CLOSING)
    return max(cuts)[-1] if cuts else width
