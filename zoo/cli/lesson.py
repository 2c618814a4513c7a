"""zoo lesson [NAME]"""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from zoo.cli import flags
from zoo.teaching import lessons, listing


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("lesson")
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="the lesson to run; leave it out to list them all"
    )
    given = parser.read(words).name
    console = Console(markup=False, highlight=False)
    if given is None:
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True, style="bold")
        for name in lessons.names():
            table.add_row(name, lessons.summary(name))
        console.print(table)
        console.print("\n`zoo lesson NAME` shows a lesson's source and runs it.")
        return 0

    name = lessons.find(given)
    for line in listing.highlighted(lessons.source(name)):
        console.print(*listing.folded(line, console.width), sep="\n")
    console.print()
    console.rule("Output", align="left")
    console.print("`show` prints the gap: the largest difference between the two results.\n")
    lessons.run(name)
    return 0
