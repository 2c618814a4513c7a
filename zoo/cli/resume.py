"""zoo resume DIR [--backend B] [--steps TOTAL]"""

from collections.abc import Sequence
from pathlib import Path

from zoo.api import load
from zoo.cli import flags
from zoo.cli.train import learn
from zoo.errors import OptionError
from zoo.settings.options import Options
from zoo.storage.directory import rebuild_logs
from zoo.training.planning import ADJUSTABLE
from zoo.training.steering import STOPPING


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("resume")
    parser.add_argument(
        "--steps",
        type=flags.count,
        metavar="TOTAL",
        help="the step to stop at [default: total_steps]",
    )
    flags.add_saved_run(parser)
    flags.add_options(parser, Options.model_fields, ADJUSTABLE)
    found = parser.read(words)

    out = Path(found.directory).expanduser()
    keywords = flags.given_options(found) | flags.given_code(found)
    with flags.as_typed("resume", words), load(out, found.backend, out=out, **keywords) as agent:
        steps = agent.steps_left if found.steps is None else found.steps - agent.requested_steps
        if steps < 0:
            raise OptionError(f"--steps is the total, and the run is already at {agent.steps:,}.")
        if steps == 0:
            rebuild_logs(out)  # it may have been killed between its last checkpoint and its logs
            done, more = f"has already taken its {agent.steps:,} steps", "--steps TOTAL"
            if agent.stopped:
                done = f"stopped at step {agent.steps:,}, since {agent.stopped}"
                rules = [name for name in STOPPING if getattr(agent.options, name) is not None]
                more = " ".join(f"--{name.replace('_', '-')} none" for name in rules)
            print(f"{out} {done}. To go further: {agent.command('resume', out)} {more}")
            return 0
        return learn(agent, out, None if found.steps is None else steps)
