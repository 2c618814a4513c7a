"""zoo train ALGO ENV [--backend B] [--steps N] [--seed S] [--out DIR] [--config F] [--option V]"""

import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from zoo.agent import Agent
from zoo.api import make
from zoo.cli import flags
from zoo.errors import RunError
from zoo.storage.checkpoint import manifest_path
from zoo.system.signals import exit_on_signals


def _own_flags(parser: flags.Parser) -> None:
    parser.add_argument("--backend", metavar="B", help="torch or tensorflow (tf)")
    parser.add_argument(
        "--out", metavar="DIR", help="the run directory [default: a new one in runs/]"
    )


def main(words: Sequence[str]) -> int:
    found = flags.training_parser("train", words, lead=_own_flags).read(words)
    options = flags.training_options(found)
    with make(found.algorithm, found.env, found.backend, config=found.config, **options) as agent:
        agent.check_plan()
        out = Path(found.out) if found.out else fresh_directory(agent)
        agent.record_to(out)
        return learn(agent, out, None)


def fresh_directory(agent: Agent) -> Path:
    """Create a new run directory at once, so that concurrent commands cannot pick the same one."""
    parts = agent.algorithm.rpartition(":")[2], agent.env_name, agent.backend
    stem = re.sub(r"[^\w.-]+", "-", f"{'-'.join(parts)}-seed{agent.options.seed}")
    for number in itertools.count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise RunError(
                f"Cannot make {path}: {error.strerror}. Choose a place with --out."
            ) from error
        return path
    raise AssertionError("unreachable")


def learn(agent: Agent, out: Path, steps: int | None) -> int:
    """Train with a progress display, and say where the run is."""
    goal = "" if steps is None else f" --steps {agent.requested_steps + steps}"
    try:
        with exit_on_signals():
            agent.learn(steps, progress=True)
    except (KeyboardInterrupt, SystemExit):
        if manifest_path(out).exists():
            command = agent.command("resume", out) + goal
            print(f"Stopped at step {agent.steps:,}. Continue with: {command}", file=sys.stderr)
        raise
    if agent.stopped:
        print(f"The run stopped at step {agent.steps:,}, since {agent.stopped}.")
    print(f"Saved {agent.steps:,} steps to {out}. Try: {agent.command('eval', out)}")
    return 0
