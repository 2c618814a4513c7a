"""The default network and two users' encoders on a set of items, for docs/networks.md.

python -m benchmarks.sets

Each encoder's first seed is also killed with SIGKILL and resumed, and exported.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import zoo
from benchmarks.publishing import keep, publish
from benchmarks.sets.task import Tallest
from zoo.system import tables

ENCODERS = {
    "The default": None,
    "Stable-Baselines3 extractor": "benchmarks.sets.in_torch:DeepSet",
    "Keras layer": "benchmarks.sets.in_keras:DeepSet",
}
STEPS, SEEDS, EPISODES = 20_480, 3, 1000
SETTINGS: dict[str, Any] = {"total_steps": STEPS, "eval_freq": 0, "compile": False}


def die_midway(encoder: str, folder: str) -> None:
    agent = zoo.make("ppo", Tallest, encoder=encoder, out=folder, checkpoint_freq=5000, **SETTINGS)
    agent.learn(callback=lambda x: x.steps < 0.9 * STEPS or os.kill(os.getpid(), signal.SIGKILL))


def survives_a_kill(agent: zoo.Agent, encoder: str, folder: str) -> bool:
    killed = subprocess.run([sys.executable, "-m", "benchmarks.sets", encoder, folder], check=False)
    resumed = zoo.load(folder, env=Tallest, encoder=encoder)
    assert killed.returncode == -signal.SIGKILL and 0 < resumed.steps < STEPS
    ours, theirs = agent.weights(), resumed.learn().weights()
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


def exports(agent: zoo.Agent, file: Path) -> bool:
    agent.export(file)
    obs = np.array([Tallest().reset(seed=seed)[0] for seed in range(EPISODES)])
    actions = onnxruntime.InferenceSession(file).run(None, {"obs": obs})[0]
    return np.array_equal(actions, agent.predict(obs))


def main() -> None:
    rows, lines = [], []
    for title, encoder in ENCODERS.items():
        agents = [
            zoo.make("ppo", Tallest, encoder=encoder, seed=seed, **SETTINGS).learn()
            for seed in range(SEEDS)
        ]
        scores = [agent.evaluate(EPISODES).mean for agent in agents]
        rows += [{"encoder": title, "seed": seed, "score": x} for seed, x in enumerate(scores)]
        checks = ["", ""]
        if encoder:
            with tempfile.TemporaryDirectory() as folder:
                survives = survives_a_kill(agents[0], encoder, f"{folder}/run")
                matches = exports(agents[0], Path(folder, "policy.onnx"))
            checks = ["yes" if passed else "NO" for passed in (survives, matches)]
        lines.append([title, f"{statistics.median(scores):.2f}", f"{min(scores):.2f}", *checks])
        print(*lines[-1], flush=True)
    keep("sets", rows)
    header = [
        "Encoder",
        "Median",
        "Worst",
        "Resumes exactly after `kill -9`",
        "ONNX matches `predict`",
    ]
    publish(Path("docs/networks.md"), {"sets": tables.markdown(header, lines)})


if __name__ == "__main__":
    die_midway(*sys.argv[1:]) if sys.argv[1:] else main()
