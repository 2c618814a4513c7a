"""zoo compare DIR... [--metric M] [--margin M] [--markdown | --json]"""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from zoo.cli import experiment_flags, flags
from zoo.experiments.comparison import compare


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("compare")
    parser.add_argument("folders", metavar="DIR", nargs="+", help="folders to search for runs")
    experiment_flags.add_metric(parser)
    parser.add_argument(
        "--margin",
        type=float,
        metavar="M",
        help="the largest difference that counts as equivalent "
        "[default: 5%% of the range from random play to solved]",
    )
    experiment_flags.add_allow_env_change(parser, "compare runs on variants of an environment")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    form.add_argument("--json", action="store_true", help="print JSON, with each seed's score")
    found = parser.read(words)

    with redirect_stdout(sys.stderr):  # what an environment prints must not spoil the JSON
        result = compare(
            *found.folders,
            metric=found.metric,
            margin=found.margin,
            allow_env_change=found.allow_env_change,
        )
    print(json.dumps(result.to_json()) if found.json else result.text(found.markdown))
    return 0
