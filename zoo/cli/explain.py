"""zoo explain ALGO|TOPIC"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from zoo.algorithms import registry
from zoo.cli import flags
from zoo.teaching import listing, topics

NARROWEST_PAIR = 150  # columns; below it, most lines of code would wrap
MARKS = {"torch": Text("P ", "bold red"), "tensorflow": Text("T ", "bold yellow")}
UNMARKED = Text("  ")
LEGEND = "P marks a line that only PyTorch has, and T one that only TensorFlow has."


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("explain")
    choices = f"{', '.join(topics.names())}, or your own module:Class"
    parser.add_argument("topic", metavar="ALGO|TOPIC", nargs="?", help=choices)
    parser.add_argument(
        "--width",
        type=flags.count,
        metavar="N",
        help=f"columns to fill; from {NARROWEST_PAIR}, the frameworks are shown side by side "
        "[default: the terminal's]",
    )
    found = parser.read(words)
    if found.topic is None:
        parser.print_help()
        return 0

    topic = topics.explain(found.topic)
    console = Console(markup=False, highlight=False, width=found.width or None)
    console.print()
    for line in topic.equation.splitlines():
        console.print(*listing.folded(Text(line, "bold"), console.width), sep="\n")
    if topic.sections:
        console.print(f"\n{LEGEND}\n")
    for section in topic.sections:
        console.rule(Text(section.title), align="left")
        if section.note:
            console.print(section.note, end="\n\n", width=min(console.width, 100))
        console.print(*_listing(section.code, console.width), "", sep="\n")
    return 0


def _listing(code: dict[str, str], width: int) -> Iterator[Text]:
    """Two aligned columns if they fit, and otherwise one, in which a shared line appears once."""
    paired = width >= NARROWEST_PAIR and len(code) == 2
    column = width // 2 - 1 if paired else width
    if paired:
        titles = [Text(f"  {registry.TITLES[x]}", "bold") for x in code]
        yield _beside(titles[0], titles[1], column)
    lines = {backend: listing.highlighted(source) for backend, source in code.items()}
    first, second = [*code.values(), ""][:2]
    for block in listing.aligned(first, second):
        sides = [
            [_marked(lines[x][i], UNMARKED if block.same else MARKS[x], column) for i in numbers]
            for x, numbers in zip(code, block.lines, strict=False)
        ]
        if paired:
            for left, right in zip_longest(*sides, fillvalue=[]):
                for pieces in zip_longest(left, right, fillvalue=Text()):
                    yield _beside(pieces[0], pieces[1], column)
        else:
            for side in sides[:1] if block.same else sides:
                for line in side:
                    yield from line


def _marked(line: Text, mark: Text, width: int) -> list[Text]:
    if not line.plain:
        return [line]
    return [Text.assemble(mark, piece) for piece in listing.folded(line, width - len(mark))]


def _beside(left: Text, right: Text, column: int) -> Text:
    return Text.assemble(left, " " * (column + 2 - len(left)), right)
