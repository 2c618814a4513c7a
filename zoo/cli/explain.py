"""zoo explain ALGO|TOPIC"""

from collections.abc import Sequence

from rich.console import Console, Group
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from zoo.algorithms import registry
from zoo.cli import flags
from zoo.teaching import topics

NARROWEST_PAIR = 150  # columns; below it, most lines of code would wrap


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("explain")
    choices = f"{', '.join(topics.names())}, or your own module:Class"
    parser.add_argument("topic", metavar="ALGO|TOPIC", nargs="?", help=choices)
    parser.add_argument("--width", type=flags.count, metavar="N", help="[default: the terminal's]")
    found = parser.read(words)
    if found.topic is None:
        parser.print_help()
        return 0

    topic = topics.topic(found.topic)
    console = Console(markup=False, highlight=False, width=found.width or None)
    console.print(Padding(Text(topic.equation, "bold"), (1, 0), expand=False))
    for section in topic.sections:
        console.rule(Text(section.title), align="left")
        columns = [_column(backend, code) for backend, code in section.code.items()]
        if console.width >= NARROWEST_PAIR:
            pair = Table.grid(padding=(0, 3), expand=True)
            for _ in columns:
                pair.add_column(ratio=1)
            pair.add_row(*columns)
            console.print(pair)
        else:
            console.print(*columns)
        console.print(section.note, end="\n\n", width=min(console.width, 100))
    return 0


def _column(backend: str, code: str) -> Group:
    source = Syntax(code, "python", theme="ansi_dark", word_wrap=True)
    return Group(Text(registry.TITLES[backend], "bold underline"), source, "")
