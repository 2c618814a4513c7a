"""Finds and runs the lessons. They import both frameworks, so they are kept in backends/lessons."""

import ast
import runpy
from pathlib import Path

from zoo.algorithms import registry
from zoo.errors import BackendError, OptionError, suggest

FOLDER = Path(__file__).parents[2] / "backends" / "lessons"
NOT_LESSONS = ("__init__", "both", "record")


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.py") if path.stem not in NOT_LESSONS)


def find(name: str) -> str:
    """The lesson's own name, which may have been typed with hyphens or capitals."""
    key = name.strip().lower().replace("-", "_").removesuffix(".py")
    if key not in names():
        raise OptionError(
            f"Unknown lesson {name!r}.{suggest(key, names())} `zoo lesson` lists them all."
        )
    return key


def source(name: str) -> str:
    return registry.source("lessons", name)


def summary(name: str) -> str:
    return ast.get_docstring(ast.parse(source(name))) or ""


def run(name: str) -> None:
    missing = [registry.TITLES[x] for x in registry.BACKENDS if not registry.installed(x)]
    if missing:
        raise BackendError(
            f"A lesson runs in both frameworks, so it also needs {' and '.join(missing)}. "
            "Run: pip install 'parity-zoo[all]'"
        )
    runpy.run_path(str(FOLDER / f"{name}.py"))
