"""zoo sweep ALGO,... ENV,... --out DIR [--backends B ...] [--seeds N] [--vary K=V,V] [--ray A]"""

import shlex
import sys
from collections.abc import Sequence
from typing import Any

from zoo.cli import experiment_flags, flags
from zoo.errors import OptionError
from zoo.experiments.sweeping import sweep


def _own_flags(parser: flags.Parser) -> None:
    parser.epilog = "ALGO and ENV may be lists, with commas."
    experiment_flags.add_counts(
        parser,
        seeds="number of seeds [default: 10]",
        first_seed="the first of those seeds [default: 0]",
        episodes="evaluation episodes for each run's score [default: 100]",
    )
    parser.add_argument(
        "--backends", "--backend", nargs="+", metavar="B", help="torch, tensorflow or both"
    )
    parser.add_argument(
        "--vary",
        nargs="+",
        action="extend",
        metavar="K=V,V",
        help="an option and the values to try",
    )


def main(words: Sequence[str]) -> int:
    found = experiment_flags.parser("sweep", words, _own_flags).read(words)
    settings = flags.training_options(found)
    settings |= {"backends": found.backends} if found.backends else {}
    settings |= {"vary": dict(map(_values, found.vary))} if found.vary else {}
    with experiment_flags.resumable():
        done = sweep(found.algorithm, found.env, **experiment_flags.places(found), **settings)
    if done.failed:
        print(f"{len(done.failed)} failed; the same command tries them again:", file=sys.stderr)
        for directory, reason in done.failed.items():
            print(f"  {directory}: {reason}", file=sys.stderr)
    print(f"{len(done.finished)} finished. Try: zoo compare {shlex.quote(found.out)}")
    return 1 if done.failed else 0


def _values(word: str) -> tuple[str, list[Any]]:
    """Parse learning_rate=1e-3,3e-4 or net_arch=[64,64],[32] or init=torch,keras."""
    name, _, text = word.partition("=")
    if not text:
        raise OptionError(f"--vary takes option=value,value, not {word!r}.")
    values = flags.literal(f"[{text}]")
    return name.lstrip("-"), values if isinstance(values, list) else text.split(",")
