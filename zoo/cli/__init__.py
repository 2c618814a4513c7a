"""The `zoo` command. Each subcommand is a module with `main(arguments) -> status`."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import zoo
from zoo.errors import OptionError, ZooError, ZooWarning, suggest
from zoo.system import startup
from zoo.system.output import tolerant_output

COMMANDS = {
    "train": "train an algorithm on an environment",
    "resume": "continue a run, in either backend",
    "eval": "play episodes with a saved policy",
    "export": "write a saved policy as a model that runs without this package",
    "parity": "check that both backends compute the same thing",
    "check": "compare another implementation with ours, and name the differences",
    "sweep": "train and score many runs, here or on a Ray cluster",
    "tune": "search for good options, and measure the best on new seeds",
    "compare": "summarise runs over seeds, and test them for equivalence",
    "plot": "draw learning curves with their intervals",
    "explain": "show an algorithm or topic in both frameworks, with the differences marked",
    "lesson": "run a short script that measures one difference between the frameworks",
    "list": "show the algorithms, backends and presets, or one algorithm's options",
}
EXAMPLES = {
    "train": [
        "ppo CartPole-v1 --out runs/cartpole",
        "sac Pendulum-v1 --backend tensorflow --steps 20000 --learning-rate 1e-3",
        "ppo shop:Shop --env-kwargs price=3 --log-info profit --init-from runs/shop",
    ],
    "resume": ["runs/cartpole", "runs/cartpole --steps 200000 --backend tensorflow"],
    "eval": ["runs/cartpole --episodes 20 --best", "runs/pendulum --env-kwargs g=12"],
    "export": ["runs/cartpole --out policy.onnx"],
    "parity": ["ppo"],
    "check": ["ppo sb3"],
    "sweep": ["ppo CartPole-v1 --backends torch tensorflow --seeds 10 --out runs/both"],
    "tune": ["ppo Acrobot-v1 --steps 100000 --trials 30 --out runs/study"],
    "compare": ["runs/both", "runs/shops --metric profit"],
    "plot": ["runs/both --out both.png"],
    "explain": ["td3", "step"],
    "lesson": ["adam_epsilon"],
    "list": ["ppo"],
}
# These commands' results are files, so they succeed even if they cannot print.
WRITE_FILES = ("train", "resume", "export", "sweep", "tune", "plot")


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="zoo", description=zoo.__doc__, epilog="Start with: zoo train ppo CartPole-v1"
    )
    parser.add_argument("--version", action="version", version=f"parity-zoo {zoo.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else [*arguments]  # zoo.cli.list may shadow list()
    if arguments is None and words[:1] in (["train"], ["resume"]):
        startup.begin()
    with tolerant_output() as stdout:
        try:
            status = _run(words)
        finally:
            stdout.flush()
            sys.stderr.flush()
        if status or not stdout.failure or words[0] in WRITE_FILES:
            return status
        if isinstance(stdout.failure, BrokenPipeError):  # a reader such as `head` has exited
            return 141
        print(f"zoo: error: Cannot write to standard output: {stdout.failure}.", file=sys.stderr)
        return 2


def _run(words: Sequence[str]) -> int:
    if not words or words[0].startswith("-"):
        _overview().parse_args(words or ["--help"])
        return 2
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _plainly(warnings.showwarning)
            if words[0] not in COMMANDS:
                raise OptionError(f"Unknown command {words[0]!r}.{suggest(words[0], COMMANDS)}")
            return importlib.import_module(f"zoo.cli.{words[0]}").main(words[1:])
    except ZooError as error:
        print(f"zoo: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _plainly(default: Any) -> Any:
    def show(message: Any, category: type[Warning], *where: Any) -> None:
        if issubclass(category, ZooWarning):
            print(f"zoo: {message}", file=sys.stderr)
        else:
            default(message, category, *where)

    return show
