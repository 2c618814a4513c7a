"""zoo resume DIR [--backend B] [--steps TOTAL]"""

from collections.abc import Sequence
from pathlib import Path

from zoo.api import ADJUSTABLE, load
from zoo.cli import flags
from zoo.cli.train import learn
from zoo.envs.supply import Untrusted
from zoo.errors import OptionError
from zoo.settings.options import Options
from zoo.storage.directory import rebuild_logs


def main(words: Sequence[str]) -> int:
    parser = flags.saved_run_parser("resume")
    parser.add_argument(
        "--steps",
        type=flags.count,
        metavar="TOTAL",
        help="the step to stop at [default: total_steps]",
    )
    flags.add_options(parser, Options.model_fields, ADJUSTABLE)
    found = parser.read(words)

    out, wrappers = Path(found.directory).expanduser(), getattr(found, "wrappers", None)
    options = flags.given_options(found)
    with load(out, found.backend, env=found.env, wrappers=wrappers, out=out, **options) as agent:
        steps = agent.steps_left if found.steps is None else found.steps - agent.requested_steps
        if steps < 0:
            raise OptionError(f"--steps is the total, and the run is already at {agent.steps:,}.")
        if steps == 0:
            rebuild_logs(out)  # it may have been killed between its last checkpoint and its logs
            print(
                f"{out} has already taken its {agent.steps:,} steps. "
                f"To go further: {agent.command('resume', out)} --steps TOTAL"
            )
            return 0
        try:
            return learn(agent, out, None if found.steps is None else steps)
        except Untrusted as error:
            raise error.as_command(["zoo", "resume", *words]) from None
