"""zoo list [ALGO]"""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from zoo.algorithms import registry
from zoo.cli import describing, flags
from zoo.settings import presets

ACTIONS = {"discrete": "discrete", "bounded": "Box", "unbounded": "unbounded Box"}


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("list")
    parser.add_argument(
        "algorithm", metavar="ALGO", nargs="?", help="show its options; your own is module:Class"
    )
    name = parser.read(words).algorithm
    console = Console(markup=False, highlight=False)
    if name:
        table = Table("option", "meaning [allowed; default]", box=box.SIMPLE_HEAD, show_edge=False)
        table.columns[0].no_wrap = True
        kind = registry.algorithm(name)
        for option, field in kind.options_type.model_fields.items():
            values = describing.allowed(field), f"default {describing.default_text(kind, option)}"
            table.add_row(option, f"{field.description} [{'; '.join(filter(None, values))}]")
        console.print(table)
        return 0
    table = Table("algorithm", "", "actions", "presets", box=box.SIMPLE_HEAD, show_edge=False)
    for name in registry.ALGORITHMS:
        kind = registry.algorithm(name)
        actions = ", ".join(label for key, label in ACTIONS.items() if key in kind.takes)
        table.add_row(name, kind.title, actions, ", ".join(presets.presets().get(name, ())))
    console.print(table)
    states = [
        f"{b} ({'installed' if registry.installed(b) else 'not installed'})"
        for b in registry.BACKENDS
    ]
    console.print(f"\nBackends: {', '.join(states)}. `zoo list ALGO` shows an algorithm's options.")
    return 0
