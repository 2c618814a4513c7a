"""Installed packages of environments, which register their ids only once they are imported."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any

from gymnasium import Space, spaces

PLUGINS = "gymnasium.envs"  # the entry points that Gymnasium loaded by itself before version 1
# The wrapper that a package offers for an observation that no network takes, by that space's name.
REMEDIES = {"MissionSpace": "minigrid.wrappers:ImgObsWrapper"}


def _plugins(package: metadata.Distribution) -> list[metadata.EntryPoint]:
    return [entry for entry in package.entry_points if entry.group.startswith(PLUGINS)]


def run_plugins_of(module: str) -> None:
    """MinAtar, for one, registers nothing when it is imported."""
    for entry in (entry for package in metadata.distributions() for entry in _plugins(package)):
        is_its_own = entry.module.partition(".")[0] == module.partition(".")[0]
        if is_its_own and callable(register := entry.load()):
            register()


def _modules_that_use_gymnasium() -> Iterator[tuple[str, str]]:
    """Yield each such package's module name and the text of its `__init__.py`."""
    for package in metadata.distributions():
        needs = any(re.match(r"gymnasium\b", x, re.IGNORECASE) for x in package.requires or ())
        for file in package.files or () if needs or _plugins(package) else ():
            if file.parts[1:] == ("__init__.py",):
                with suppress(OSError, UnicodeError):
                    yield file.parts[0], file.read_text()


def registrar_of(env_id: str) -> str | None:
    """The module that contains the id or, since many build their ids, whose name is its prefix.

    Nothing is imported: the id may come from a checkpoint.
    """
    modules = dict(_modules_that_use_gymnasium())
    family = re.split(r"[-/]", env_id)[0].lower()
    listing = [name for name, text in modules.items() if re.search(_quoted(env_id), text)]
    named = [name for name in modules if family in (name.lower(), name.lower().split("_")[0])]
    return next(iter(listing + named), None)


def _quoted(text: str) -> str:
    return f"[\"']{re.escape(text)}[\"']"


def needs_memory(layers: Sequence[Any]) -> bool:
    """POPGym's tasks are partially observable, unless its Markovian wrapper is applied."""
    names = [type(layer).__name__ for layer in layers]
    return type(layers[-1]).__module__.startswith("popgym.") and "Markovian" not in names


def remedy_for(space: Space[object]) -> str | None:
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    return next((REMEDIES[x] for part in parts if (x := type(part).__name__) in REMEDIES), None)
