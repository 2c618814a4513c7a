"""Rewrites the generated parts of the pages under docs/.

python -m docs.site.generate

The line `<!-- zoo: NAME WORD -->` in a page is followed by the result of NAME("WORD"), below, and
then by `<!-- /zoo -->`. To add such a part, write only the first line.
"""

import argparse
import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import zoo
from zoo import cli
from zoo.algorithms import registry
from zoo.cli import describing, flags
from zoo.settings import presets
from zoo.settings.options import Options
from zoo.system import tables
from zoo.teaching import lessons, listing, topics

DOCS = Path(__file__).parents[1]
GENERATED = re.compile(r"<!-- zoo: (.*?) -->(?:(?:(?!<!-- zoo: ).)*?<!-- /zoo -->)?", re.S)


def fenced(text: str, language: str) -> str:
    return f"```{language}\n{text.strip()}\n```"


def escaped(text: str) -> str:
    """Escapes as little as Markdown needs, because people also read the pages as plain text."""
    return re.sub(r"<(?=[\w/])", "&lt;", re.sub(r"[*|]", r"\\\g<0>", " ".join(text.split())))


def code(name: str) -> str:
    """Both backends' source. The site puts it side by side and highlights the lines that differ."""
    parts = []
    for section in topics.topic(name).sections:
        parts += [f"### {section.title}", escaped(section.note), '<div class="pair" markdown>']
        differing = [x.lines for x in listing.aligned(*section.code.values()) if not x.same]
        for side, (backend, source) in enumerate(section.code.items()):
            ranges = [lines[side] for lines in differing if lines[side]]
            numbers = " ".join(f"{x[0] + 2}-{x[-1] + 2}" for x in ranges)  # from 1, after the title
            language = f'python hl_lines="{numbers}"' if numbers else "python"
            parts.append(fenced(f"# {registry.TITLES[backend]}\n{source}", language))
        parts.append("</div>")
    return "\n\n".join(parts)


def options(name: str) -> str:
    """The options of every algorithm, or those that one adds or gives another default."""
    fields = Options.model_fields
    defaults = {key: {"": describing.shown(x.default)} for key, x in fields.items()}
    if name != "common":
        kind = registry.algorithm(name)
        fields = kind.options_type.model_fields
        own = {key: describing.defaults_by_space(kind, key) for key in fields}
        defaults = {key: x for key, x in own.items() if x != defaults.get(key)}
    rows = [
        [f"`{key}`", "; ".join(f"`{x}`{space}" for space, x in by_space.items())]
        + [
            escaped(text)
            for text in (describing.allowed(fields[key]), fields[key].description or "")
        ]
        for key, by_space in defaults.items()
    ]
    text = tables.markdown(["Option", "Default", "Allowed", "Meaning"], rows)
    if named := presets.presets().get(name):
        text += f"\n\nIt has presets for {', '.join(named)}."
    return text


def lesson(name: str) -> str:
    printed = json.loads((lessons.FOLDER / "outputs.json").read_text())[name]
    session = "\n".join([f"$ zoo lesson {name}", *printed])
    return f"{fenced(lessons.source(name), 'python')}\n\n{fenced(session, 'text')}"


def _parser(command: str) -> argparse.ArgumentParser:
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        mock.patch.object(flags, "add_options"),  # they have a page of their own
        suppress(SystemExit),
    ):
        cli.main([command, "--help"])
    return print_help.call_args.args[0]


def _spelling(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper())
    if action.choices and not action.metavar:
        value = "{" + ",".join(action.choices) + "}"
    if action.nargs in ("+", "*"):
        value += " ..."
    return " ".join(action.option_strings[:1] + ([] if action.nargs == 0 else [value]))


def commands() -> str:
    """argparse's own layout depends on the terminal and on Python's version, so it is not used."""
    parts = []
    for name, summary in cli.COMMANDS.items():
        actions = [
            action
            for action in _parser(name)._actions
            if action.dest != "help" and action.help != argparse.SUPPRESS
        ]
        needed = [_spelling(x) for x in actions if x.required or not x.option_strings]
        examples = [f"zoo {name} {words}" for words in cli.EXAMPLES[name]]
        actions.sort(key=lambda action: bool(action.option_strings))
        rows = [
            [f"`{_spelling(x)}`".replace("|", "` or `"), escaped((x.help or "") % vars(x))]
            for x in actions
        ]
        parts += [
            f"## zoo {name}",
            f"Use `zoo {name} {' '.join(needed)}` to {summary}.",
            fenced("\n".join(examples), "text"),
            tables.markdown(["Argument", "Meaning"], rows),
        ]
    return "\n\n".join(parts)


def _described(name: str, thing: Any) -> str:
    text = inspect.getdoc(thing) or ""
    if not inspect.isfunction(thing):
        return f"### {name}\n\n{text}".strip()
    signature = inspect.signature(thing)
    plain = [
        x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"
    ]
    call = name + str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return f"### {name}\n\n{fenced(call, 'python')}\n\n{text}".strip()


def api(kind: str) -> str:
    public = {name: getattr(zoo, name) for name in zoo.__all__}
    if kind == "errors":
        rows = [
            [f"`zoo.{name}`", escaped(x.__doc__ or "")]
            for name, x in public.items()
            if inspect.isclass(x) and issubclass(x, Exception)
        ]
        return tables.markdown(["Class", "Meaning"], rows)
    members = {f"zoo.{name}": x for name, x in public.items() if inspect.isfunction(x)}
    if kind == "agent":
        own = [item for kind in zoo.Agent.__mro__ for item in vars(kind).items()]
        members = {f"agent.{name}": x for name, x in own if name[0] != "_"}
    return "\n\n".join(_described(*member) for member in members.items())


WRITERS: dict[str, Callable[..., str]] = {
    writer.__name__: writer for writer in (code, options, lesson, commands, api)
}


def filled(page: str) -> str:
    def write(found: re.Match[str]) -> str:
        writer, *words = found[1].split()
        text = WRITERS[writer](*words)
        if "```python" in text:  # ruff would reformat the quoted code
            text = f"<!-- fmt:off -->\n\n{text}\n\n<!-- fmt:on -->"
        return f"<!-- zoo: {found[1]} -->\n\n{text}\n\n<!-- /zoo -->"

    return GENERATED.sub(write, page)


def outdated() -> dict[Path, str]:
    """The pages that are not current, each with the text that it should have."""
    pages = {path: path.read_text(encoding="utf-8") for path in sorted(DOCS.rglob("*.md"))}
    return {path: new for path, old in pages.items() if (new := filled(old)) != old}


if __name__ == "__main__":
    for path, text in outdated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
        print(f"Rewrote {path.relative_to(DOCS.parent)}")
