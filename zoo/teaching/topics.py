"""Each algorithm and topic as an equation and pairs of definitions, read from the source."""

import ast
import textwrap
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from zoo.algorithms import registry
from zoo.errors import OptionError, suggest
from zoo.system import notebooks
from zoo.teaching import lessons

ALIASES = {"a2c": "vpg", "dqn": "bdq", "gru": "memory", "lstm": "memory", "her": "hindsight"}


@dataclass(frozen=True)
class Section:
    title: str
    note: str  # what differs, and why
    code: dict[str, str]  # by backend; empty if that backend has no such definition


@dataclass(frozen=True, repr=False)
class Topic:
    equation: str
    sections: list[Section]

    def __repr__(self) -> str:
        blocks = [self.equation]
        for section in self.sections:
            sources = [f"# {registry.TITLES[key]}\n{x}" for key, x in section.code.items()]
            blocks += [f"== {section.title}", *sources, section.note]
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        blocks = [notebooks.element("pre", self.equation)]
        for section in self.sections:
            sources = {registry.TITLES[key]: x for key, x in section.code.items()}
            blocks += [notebooks.element("h4", section.title), notebooks.side_by_side(sources)]
            blocks.append(notebooks.element("p", section.note))
        return "".join(blocks)


@cache
def notes() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("topics.toml").read_text(encoding="utf-8"))


def names() -> list[str]:
    return list(dict.fromkeys([*registry.ALGORITHMS, *notes()]))


def definitions(source: str) -> dict[str, str]:
    """Every function, class and method, by dotted name. Nothing is imported."""
    lines, found = source.splitlines(), {}

    def visit(parent: Any, prefix: str) -> None:
        for node in parent.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                first = min(each.lineno for each in [node, *node.decorator_list])
                text = "\n".join(lines[first - 1 : node.end_lineno])
                found[prefix + node.name] = textwrap.dedent(text)
                if isinstance(node, ast.ClassDef):
                    visit(node, f"{node.name}.")

    visit(ast.parse(source), "")
    return found


def defined_in(file: str, backend: str) -> dict[str, str]:
    """The backend's definitions in one of its files, or in a lesson, which has both backends'."""
    if file.startswith("lessons/"):
        found = definitions(lessons.source(file.removeprefix("lessons/")))
        return {name: text for name, text in found.items() if name.startswith(backend)}
    return definitions(registry.source(backend, file))


def _section(file: str, shown: list[str], note: str = "", title: str = "", **_: str) -> Section:
    code = {}
    for backend in registry.BACKENDS:
        own = defined_in(file, backend)
        code[backend] = "\n\n".join(own[name] for name in shown if name in own)
    return Section(f"{title or ', '.join(shown)} ({file}.py)", " ".join(note.split()), code)


def _whole(name: str) -> list[Section]:
    """An algorithm's learner files, as one section per top-level definition."""
    found = {x: definitions(registry.learner_source(name, x)) for x in registry.backends_of(name)}
    titles = dict.fromkeys(title for own in found.values() for title in own if "." not in title)
    return [
        Section(title, "", {backend: own.get(title, "") for backend, own in found.items()})
        for title in titles
    ]


def _equation(name: str) -> str:
    return (registry.algorithm(name).spec.__doc__ or "").strip()


def explain(name: str) -> Topic:
    """An algorithm or topic in both frameworks, as `zoo explain` shows it.

    A notebook shows the two side by side. Elsewhere, print it. An algorithm is followed by the
    helpers that it calls, which hold the backward pass and the optimiser step.
    """
    found = topic(str(name))
    shown = "".join(code for section in found.sections for code in section.code.values())
    helpers = [_section(**x) for x in notes()["step"]["sections"] if x["called_as"] in shown]
    return Topic(found.equation, found.sections + [x for x in helpers if x not in found.sections])


def topic(name: str) -> Topic:
    """Look up a topic. An algorithm with no sections in topics.toml is shown in full."""
    if ":" in name:
        return Topic(_equation(name), _whole(name))
    key = name.strip().lower().replace("_", "-")
    key = ALIASES.get(key, key)
    if key not in names():
        raise OptionError(
            f"Unknown topic {name!r}.{suggest(key, names())} Choose from {', '.join(names())}."
        )
    entry = notes().get(key, {})
    sections = [_section(**section) for section in entry.get("sections", ())]
    if key not in registry.ALGORITHMS:
        return Topic(entry["equation"].strip(), sections)
    return Topic(_equation(key), sections or _whole(key))
