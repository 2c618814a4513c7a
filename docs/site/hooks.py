"""Fills the pages as they are built: `<!-- zoo: NAME WORD -->` becomes NAME("WORD"), below."""

import inspect
import io
import json
import re
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any
from unittest import mock

from latex2mathml.converter import convert

import zoo
from zoo import cli
from zoo.algorithms import registry
from zoo.cli import flags
from zoo.settings import presets
from zoo.settings.options import Options
from zoo.system import tables
from zoo.teaching import topics

LESSONS = Path(__file__).parents[2] / "lessons"


def fenced(text: str, language: str, title: str = "") -> str:
    return f"```{language}" + f' title="{title}"' * bool(title) + f"\n{text.strip()}\n```"


def code(name: str) -> str:
    """Both backends' source, side by side."""
    blocks = []
    for section in topics.topic(name).sections:
        pair = [fenced(x, "python", registry.TITLES[key]) for key, x in section.code.items()]
        blocks += [f"### {section.title}", tables.escaped(section.note)]
        blocks += ['<div class="pair" markdown>', *pair, "</div>"]
    return "\n\n".join(blocks)


def options(name: str) -> str:
    """Those of every algorithm, or those that one adds or gives another default."""
    common = Options.model_fields
    own = common if name == "common" else registry.algorithm(name).options_type.model_fields
    rows = [
        [f"`{key}`", f"`{flags.shown(x.default)}`"]
        + [tables.escaped(text) for text in (flags.allowed(x), x.description or "")]
        for key, x in own.items()
        if own is common or key not in common or x.default != common[key].default
    ]
    text = tables.markdown(["Option", "Default", "Allowed", "Meaning"], rows)
    if named := presets.presets().get(name):
        text += f"\n\nIt has presets for {', '.join(named)}."
    return text


def lesson(name: str) -> str:
    printed = "\n".join(json.loads((LESSONS / "outputs.json").read_text())[name])
    script = fenced((LESSONS / f"{name}.py").read_text(), "python", f"python lessons/{name}.py")
    return f"{script}\n\n{fenced(printed, 'text')}"


def commands() -> str:
    blocks = []
    for name in cli.COMMANDS:
        with (
            redirect_stdout(io.StringIO()) as printed,
            suppress(SystemExit),
            mock.patch.dict("os.environ", COLUMNS="96"),
            mock.patch.object(flags, "add_options"),  # they have a page of their own
        ):
            cli.main([name, "--help"])
        blocks += [f"## zoo {name}", fenced(printed.getvalue(), "text")]
    return "\n\n".join(blocks)


def _described(name: str, thing: Any) -> str:
    text = inspect.getdoc(thing) or ""
    if not inspect.isfunction(thing):
        return f"### {name}\n\n{text}"
    signature = inspect.signature(thing)
    plain = [
        x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"
    ]
    call = name + str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return f"### {name}\n\n{fenced(call, 'python')}\n\n{text}"


def api(kind: str) -> str:
    public = {name: getattr(zoo, name) for name in zoo.__all__}
    if kind == "errors":
        raised = {
            k: x for k, x in public.items() if inspect.isclass(x) and issubclass(x, Exception)
        }
        return tables.markdown(
            ["", "Meaning"], [[f"`zoo.{k}`", x.__doc__] for k, x in raised.items()]
        )
    members = {f"zoo.{name}": x for name, x in public.items() if inspect.isfunction(x)}
    if kind == "agent":
        own = [item for kind in zoo.Agent.__mro__ for item in vars(kind).items()]
        members = {f"agent.{name}": x for name, x in own if name[0] != "_"}
    return "\n\n".join(_described(*member) for member in members.items())


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Equations become MathML, which browsers draw with no script."""
    fillers: dict[str, Any] = {x.__name__: x for x in (code, options, lesson, commands, api)}
    markdown = re.sub(
        r"^\$\$(.+?)\$\$$",
        lambda found: f'<div class="equation">{convert(found[1], display="block")}</div>',
        markdown,
        flags=re.S | re.M,
    )
    return re.sub(r"<!-- zoo: (\w+)(.*?) -->", lambda x: fillers[x[1]](*x[2].split()), markdown)
