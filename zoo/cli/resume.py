"""zoo resume DIR [--backend B] [--steps TOTAL]"""

from collections.abc import Sequence
from pathlib import Path

from zoo.api import ADJUSTABLE, load
from zoo.cli import flags
from zoo.cli.train import learn
from zoo.errors import OptionError
from zoo.options import Options


def main(words: Sequence[str]) -> int:
    parser = flags.saved_run_parser("resume")
    parser.add_argument(
        "--steps",
        type=flags.count,
        metavar="TOTAL",
        help="the step to stop at [default: total_steps]",
    )
    flags.add_options(parser, Options, ADJUSTABLE)
    found = parser.read(words)

    out, wrappers = Path(found.directory), getattr(found, "wrappers", None)
    options = flags.given_options(found)
    with load(out, found.backend, env=found.env, wrappers=wrappers, out=out, **options) as agent:
        if found.steps is None:
            return learn(agent, out, None)
        if found.steps < agent.requested_steps:
            raise OptionError(f"--steps is the total, and the run is already at {agent.steps:,}.")
        return learn(agent, out, found.steps - agent.requested_steps)
