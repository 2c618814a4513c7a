"""zoo check ALGO PORT [options]: name how another implementation's update differs from ours."""

import argparse
import json
from collections.abc import Sequence

from zoo.check import catalogue
from zoo.check.api import TIMEOUT, algorithm_name, check_port
from zoo.check.process import LIBRARIES
from zoo.check.reference import REFERENCES


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="zoo check",
        description="Check another implementation's update against ours, and name how it differs.",
        epilog="The status is 0 if it is the same, 1 if it differs, and 2 if it cannot be checked.",
    )
    add = parser.add_argument
    add("algorithm", metavar="ALGO", help=", ".join(REFERENCES))
    add("port", metavar="PORT", nargs="?", help=f"file.py:Class, or {', '.join(LIBRARIES)}")
    add("--json", action="store_true", help="print the report as JSON")
    add("--allow", nargs="+", default=[], metavar="NAME", help="differences to accept")
    add("--strict", action="store_true", help="fail if the adapter never reads what a trial needs")
    add("--python", metavar="PATH", help="the interpreter that runs the port [default: this one]")
    add(
        "--timeout",
        type=float,
        default=TIMEOUT,
        metavar="S",
        help="seconds that one call to the adapter may take [default: %(default)g]",
    )
    add("--seed", type=int, default=0, metavar="N", help="seed of the trials [default: 0]")
    add("--list", action="store_true", help="show the departures that the check can name")
    found = parser.parse_intermixed_args(words)

    if found.list:
        for entry in catalogue.entries(algorithm_name(found.algorithm)):
            print(f"{entry.name} ({entry.kind}): {entry.explanation.format('X')}")
        return 0
    if found.port is None:
        parser.error("give a PORT to check, or --list")
    options = {key: getattr(found, key) for key in ("allow", "strict", "python", "timeout", "seed")}
    report = check_port(found.algorithm, found.port, **options)
    print(json.dumps(report.to_json()) if found.json else report)
    return 0 if report else 1
