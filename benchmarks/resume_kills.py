"""Kill runs with SIGKILL at random moments, resume them, and compare with the unbroken run.

    python -m benchmarks.resume_kills [--runs 5]

Each learner gets that many runs. A run is killed twice, first in `zoo train` and then
in the `zoo resume` that follows; a last `zoo resume` finishes it.
"""

import argparse
import importlib
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.publishing import keep, publish
from zoo import cli
from zoo.algorithms import registry
from zoo.cli.flags import shown
from zoo.storage import checkpoint

STEPS = 600
LONGEST_DELAY = 0.04  # seconds; a few checkpoint intervals
SLOW_IMPORTS = ("zoo.cli.resume", "matplotlib.figure", "tensorboard.summary.writer.record_writer")
COMMON: dict[str, Any] = {
    "net_arch": [8],
    "n_envs": 2,
    "env_kwargs": {"max_episode_steps": 23},
    "normalize_obs": True,
    "lr_schedule": "linear",
    "log_freq": 50,
    "eval_freq": 130,
    "eval_episodes": 1,
    "compile": False,
}
OFF_POLICY = COMMON | {
    "buffer_size": 150,
    "learning_starts": 30,
    "batch_size": 8,
    "train_freq": 3,
    "gradient_steps": 1,
}
# Small, and between them they have every kind of state: half a rollout, a replay ring that has
# wrapped, priorities, n-step returns, both normalisers, batch norm, and noise with a memory.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "vpg": ("CartPole-v1", COMMON | {"n_steps": 9, "normalize_reward": True}),
    "ppo": ("Pendulum-v1", COMMON | {"n_steps": 16, "batch_size": 16, "n_epochs": 2}),
    "naf": ("Pendulum-v1", OFF_POLICY | {"exploration": "parameter", "n_steps": 1}),
    "td3": ("Pendulum-v1", OFF_POLICY | {"exploration": "ou", "prioritized": True, "n_steps": 2}),
    "sac": ("Pendulum-v1", OFF_POLICY | {"prioritized": True, "n_steps": 2}),
    "crossq": ("Pendulum-v1", OFF_POLICY | {"renorm_warmup_steps": 40}),
    "bdq": (
        "CartPole-v1",
        OFF_POLICY
        | {"value_arch": [4], "advantage_arch": [4], "target_update_interval": 40}
        | {"prioritized": True, "n_steps": 3},
    ),
}


def _command(words: Sequence[str]) -> None:
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    sys.exit(cli.main(words))


def _start(words: Sequence[str]) -> Any:
    """A new process. It is a fork only to spare importing the framework: no run is inherited."""
    process = multiprocessing.get_context("fork").Process(target=_command, args=(words,))
    process.start()
    return process


def _finish(words: Sequence[str]) -> None:
    process = _start(words)
    process.join()
    if process.exitcode:
        raise RuntimeError(f"zoo {' '.join(words)} ended with status {process.exitcode}")


def _files(run: Path) -> set[str]:
    folder = run / checkpoint.FOLDER
    return set(os.listdir(folder)) if folder.exists() else set()


def _saved_step(run: Path) -> int:
    return checkpoint.read_manifest(run)["steps"] if checkpoint.MANIFEST in _files(run) else -1


def _kill(words: Sequence[str], run: Path, step: int, delay: float) -> dict[str, Any] | None:
    """Kill it `delay` seconds after it has begun to write and has saved `step`, if it lasts."""
    before, process = _files(run), _start(words)
    while process.is_alive() and (_files(run) == before or _saved_step(run) < step):
        time.sleep(0.004)
    time.sleep(delay)
    process.kill()
    process.join()
    if process.exitcode != -signal.SIGKILL:
        if process.exitcode:
            raise RuntimeError(f"zoo {' '.join(words)} ended with status {process.exitcode}")
        return None
    named = {entry["file"] for entry in checkpoint.read_manifest(run)["parts"].values()}
    return {
        "command": words[0],
        "resumed_from": _saved_step(run),
        "inside_write": _files(run) != named | {checkpoint.MANIFEST},
    }


def outcome(run: Path) -> dict[str, Any]:
    """All that must not depend on interruptions. Equal digests are equal bytes."""
    parts = checkpoint.read_manifest(run)["parts"]
    logs = ("episodes.csv", "metrics.csv", "evaluations.csv")
    return (
        {name: part["sha256"] for name, part in parts.items() if name != "training"}  # has a clock
        | {name: (run / name).read_bytes() for name in logs}
        | {"files": len(list(run.rglob("*")))}
    )


def _on_backend(backend: str, algorithms: Sequence[str], runs: int) -> list[dict[str, Any]]:
    for module in (f"backends.{backend}.learner", *SLOW_IMPORTS):
        importlib.import_module(module)
    rows, rng = [], random.Random()
    for algorithm in algorithms:
        env, options = CASES[algorithm]
        train = ["train", algorithm, env, f"--backend={backend}", f"--steps={STEPS}"]
        train += [f"--{name}={shown(value)}" for name, value in options.items()]
        with tempfile.TemporaryDirectory() as folder:
            _finish([*train, "--checkpoint-freq=0", f"--out={folder}/unbroken"])
            expected, done = outcome(Path(folder, "unbroken")), 0
            while done < runs:
                run = Path(tempfile.mkdtemp(dir=folder))
                resume = ["resume", str(run)]
                commands = [*train, "--checkpoint-freq=14", f"--out={run}"], resume
                kills = [
                    _kill(words, run, step, rng.uniform(0, LONGEST_DELAY))
                    for words, step in zip(
                        commands, sorted(rng.sample(range(STEPS), 2)), strict=True
                    )
                ]
                _finish(resume)
                same = outcome(run) == expected
                if same and None in kills:
                    continue  # it ended before its kill, so it does not count
                done += 1
                learner = {"algorithm": algorithm, "backend": backend, "run": done}
                rows += [learner | (kill or {}) | {"identical": same} for kill in kills]
    return rows


def experiment(backend: str, algorithms: Sequence[str], runs: int) -> list[dict[str, Any]]:
    """One row a kill. Each framework gets a process of its own to fork from."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_on_backend, backend, algorithms, runs).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    found = parser.parse_args()
    rows = [row for name in registry.BACKENDS for row in experiment(name, list(CASES), found.runs)]
    keep("resume_kills", rows)
    inside, same = (sum(row.get(key, 0) for row in rows) for key in ("inside_write", "identical"))
    text = (
        f"The run was identical after **{same}** of {len(rows)} kills. "
        f"{inside} of the kills came while a checkpoint was being written."
    )
    print(publish(Path("docs/runs.md"), {"kills": text}))
    return int(same != len(rows))


if __name__ == "__main__":
    sys.exit(main())
