"""Reads and writes config files of options."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w

from zoo.errors import OptionError
from zoo.settings.arguments import NONE, overlaid
from zoo.settings.sb3 import rl_zoo
from zoo.system import files

PathLike = str | os.PathLike[str]
TABLES = ("env_kwargs", "encoder_kwargs")  # options whose entries are set one by one
SPELLINGS = {"steps": "total_steps", "algo": "algorithm", "wrapper": "wrappers"}


def as_path(given: PathLike, what: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise OptionError(f"{what} must be given by its path, not as {given!r}.")
    return Path(given).expanduser()


@contextmanager
def blaming(file: PathLike | None) -> Iterator[None]:
    """Prefix the file's name, if there is one, to any OptionError raised in this block."""
    try:
        yield
    except OptionError as error:
        if file is None:
            raise
        raise OptionError(f"{file}: {error}") from None


def read_config(path: PathLike) -> dict[str, Any]:
    """Read a file's options, and any algorithm, env and backend. Keys may use - or _.

    An RL Zoo file has options for each environment, so only its path is returned, as "config". It
    is read later, when the run is planned.
    """
    if rl_zoo.is_file(path):
        return {"config": os.fspath(path)}
    try:
        table = tomllib.loads(as_path(path, "A config file").read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise OptionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}.") from error
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        key = SPELLINGS.get(key, key)
        if key in values:
            raise OptionError(f"{path}: {key} is set twice, the second time as {written!r}.")
        values[key] = or_none(value)
    for key in ("algorithm", "env", "backend"):
        if isinstance(values.get(key), list):
            raise OptionError(f"{path}: {key} is one name. A sweep takes a list, as {key}s.")
    if not isinstance(values.get("env", ""), str):
        raise OptionError(f"{path}: env must be an id in quotes; its arguments go in [env_kwargs].")
    return values


def merged(
    config: PathLike | None, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Merge the keywords over the file's settings. Also return {key: file} for the file's keys."""
    in_file = {} if config is None else read_config(config)
    values = in_file | dict(keywords)
    for table in TABLES:
        if all(isinstance(layer.get(table), dict) for layer in (in_file, keywords)):
            values[table] = overlaid(in_file[table], keywords[table])
    return values, {key: str(config) for key in in_file if key not in keywords}


def write_config(path: Path, values: dict[str, Any]) -> None:
    """The reverse of `read_config`. A nested None is tagged, since "none" would stay a string."""

    def inner(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inner(x) for key, x in value.items()}
        return [*map(inner, value)] if isinstance(value, list) else NONE if value is None else value

    text = tomli_w.dumps({key: "none" if x is None else inner(x) for key, x in values.items()})
    files.replace(path, text.encode())


def or_none(value: Any) -> Any:
    """TOML and flags have no null, so "none" stands for it."""
    return None if isinstance(value, str) and value.lower() == "none" else value
