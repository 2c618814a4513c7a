"""Flags and helpers shared by the multi-run commands: sweep, tune, compare and plot."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from zoo.algorithms import registry
from zoo.cli import flags
from zoo.system.signals import exit_on_signals


def parser(
    command: str, words: Sequence[str], own_flags: Callable[[flags.Parser], None]
) -> flags.Parser:
    """A parser with the options of the algorithms in the first argument, or of all algorithms."""

    def lead(parser: flags.Parser) -> None:
        parser.add_argument(
            "--out", metavar="DIR", required=True, help="the output folder; reuse it to continue"
        )
        own_flags(parser)
        parser.add_argument(
            "--workers",
            type=flags.count,
            metavar="N",
            help="worker processes [default: one per core]",
        )
        parser.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster")
        add_allow_env_change(
            parser, "continue even if the environment has changed since earlier runs"
        )

    named = words[0].split(",") if words and not words[0].startswith("-") else registry.ALGORITHMS
    return flags.training_parser(command, words, algorithms=[*filter(None, named)], lead=lead)


def add_allow_env_change(parser: flags.Parser, text: str) -> None:
    parser.add_argument("--allow-env-change", action="store_true", help=text)


def add_metric(parser: flags.Parser, default: str | None = "return") -> None:
    text = "return, length, success_rate or a key of info; min:KEY if less is better"
    shown = default or "--eval-metric"
    parser.add_argument("--metric", default=default, metavar="M", help=f"{text} [default: {shown}]")


def add_counts(parser: flags.Parser, **helps: str) -> None:
    for name, text in helps.items():
        settings: dict[str, Any] = {"dest": f"option.{name}", "default": argparse.SUPPRESS}
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=flags.count, metavar="N", help=text, **settings
        )


def places(found: argparse.Namespace) -> dict[str, Any]:
    names = "out", "config", "workers", "ray", "allow_env_change"
    return {name: getattr(found, name) for name in names} | {"progress": True}


@contextmanager
def resumable() -> Iterator[None]:
    try:
        with exit_on_signals():
            yield
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. The same command continues.", file=sys.stderr)
        raise
