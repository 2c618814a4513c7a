"""zoo tune ALGO ENV --out DIR [--backend B] [--trials N] [--seeds N] [--ray ADDRESS]"""

import shlex
from collections.abc import Sequence

from zoo.cli import experiment_flags, flags
from zoo.experiments.tuning import tune


def _own_flags(parser: flags.Parser) -> None:
    parser.add_argument("--backend", metavar="B", help="torch or tensorflow (tf)")
    experiment_flags.add_metric(parser, None)
    experiment_flags.add_counts(
        parser,
        trials="number of trials in the whole study [default: 30]",
        seeds="number of seeds in each trial [default: 3]",
        final_seeds="new seeds on which the best trial is measured again [default: 10]",
    )


def main(words: Sequence[str]) -> int:
    found = experiment_flags.parser("tune", words, _own_flags).read(words)
    settings = experiment_flags.places(found) | flags.training_options(found)
    settings |= {"metric": found.metric} if found.metric else {}
    with experiment_flags.resumable():
        tuned = tune(found.algorithm, found.env, found.backend, **settings)
    print(f"The best trial scored {tuned.trial_score:,.2f}. On fresh seeds:\n\n{tuned.comparison}")
    print(f"\nTry: zoo train --config {shlex.quote(str(tuned.config))}")
    return 0
