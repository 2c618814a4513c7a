"""zoo parity [ALGO [ENV]] [--backend B] [--steps N] [--checks C ...] [--json] [--replay DIR]"""

import itertools
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from zoo.cli import flags
from zoo.errors import OptionError
from zoo.parity.api import ALL_CHECKS, check_parity, replay_parity


def main(words: Sequence[str]) -> int:
    parser = flags.training_parser("parity", words, steps="enough for a few hundred updates")
    parser.add_argument(
        "--backend", metavar="B", help="the backend that trains in the shadow run [default: each]"
    )
    parser.add_argument(
        "--checks", nargs="+", metavar="C", help=f"the checks to run, from {', '.join(ALL_CHECKS)}"
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="folder for the report, plot and failures [default: a new one in runs/]",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--replay", metavar="DIR", help="repeat a failure that was saved there")
    found = parser.read(words)

    options = flags.training_options(found)
    if found.replay:
        others = found.backend, found.checks, found.out, found.config
        if options or any(others):
            raise OptionError(
                "--replay repeats a step as it was saved. Give it only ALGO and --json."
            )
        report = replay_parity(found.replay, found.algorithm)
    else:
        report = check_parity(
            found.algorithm,
            found.env,
            found.backend,
            checks=found.checks or ALL_CHECKS,
            out=found.out or _unused(),
            config=found.config,
            progress=lambda text: print(f"Checking {text}", file=sys.stderr),
            **options,
        )
    print(json.dumps(report.to_json()) if found.json else report)
    if report.directory and not found.json:
        print(f"Saved in {report.directory}: {', '.join(_files(report.directory))}")
    return 0 if report.passed else 1 if report.failures else 2


def _unused() -> Path:
    names = (f"parity-{number}" for number in itertools.count(1))
    return next(path for name in names if not (path := Path("runs", name)).exists())


def _files(directory: Path) -> list[str]:
    return sorted(path.name for path in directory.iterdir())
