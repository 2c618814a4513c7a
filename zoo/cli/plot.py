"""zoo plot DIR... --out F [--by steps|time] [--metric M]"""

from collections.abc import Sequence

from zoo.cli import experiment_flags, flags
from zoo.experiments.plotting import AXES, plot


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("plot")
    parser.add_argument("folders", metavar="DIR", nargs="+", help="folders to search for runs")
    parser.add_argument("--out", metavar="F", required=True, help="a .png, .svg or .pdf file")
    parser.add_argument("--by", choices=AXES, default="steps", help="the horizontal axis")
    experiment_flags.add_metric(parser)
    experiment_flags.add_allow_env_change(parser, "draw variants of an environment in one panel")
    found = parser.read(words)

    plot(
        *found.folders,
        out=found.out,
        by=found.by,
        metric=found.metric,
        allow_env_change=found.allow_env_change,
    )
    print(f"Wrote {found.out}.")
    return 0
