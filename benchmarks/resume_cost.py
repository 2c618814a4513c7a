"""What checkpoints cost a run whose replay holds a million steps.

    python -m benchmarks.resume_cost [--env HalfCheetah-v5] [--seconds 130]

The replay is first filled with copies of 1,000 random steps. TD3 then trains for that long, with
the default spacing of checkpoints. The first and the last count too, and so does drawing the curve.
"""

import argparse
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any
from unittest import mock

import zoo
from benchmarks.publishing import keep, publish
from benchmarks.speed.workloads import TD3
from zoo.training.learning import Learning


def measure(env: str, replay: int, seconds: float, run: Path) -> dict[str, Any]:
    options: dict[str, Any] = TD3 | {"buffer_size": replay, "learning_starts": 1000, "eval_freq": 0}
    agent = zoo.make("td3", env, total_steps=2 * replay, compile=False, threads=1, **options)
    agent.learn(1000).record_to(run)
    full, small = agent._run.ready().replay, list(agent._run.ready().replay.shards())
    for ring in (full.observations.ring, full.steps):
        ring.buffer.clear()
        ring.added = ring.stored = 0
    full.restore(full.state() | {"count": replay}, iter(small * (replay // 1000)))
    saves: list[float] = []
    checkpoint = Learning._checkpoint

    def timed(*arguments: Any, **keywords: Any) -> None:
        began = time.perf_counter()
        checkpoint(*arguments, **keywords)
        saves.append(time.perf_counter() - began)

    start = time.perf_counter()
    with mock.patch.object(Learning, "_checkpoint", timed):
        agent.learn(callback=lambda _: time.perf_counter() < start + seconds)
    trained = time.perf_counter()
    loaded = zoo.load(run)
    loaded.predict(loaded.observation_space.sample())
    predicted = time.perf_counter()
    loaded.learn(1)
    return {
        "env": env,
        "replay_steps": replay,
        "checkpoint_megabytes": round(
            sum(f.stat().st_size for f in run.glob("checkpoint/*")) / 1e6
        ),
        "run_seconds": round(trained - start, 1),
        "checkpoint_seconds": [round(took, 2) for took in saves],
        "share_percent": round(100 * sum(saves) / (trained - start), 2),
        "load_and_predict_seconds": round(predicted - trained, 3),
        "restore_training_seconds": round(time.perf_counter() - predicted, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="HalfCheetah-v5")
    parser.add_argument("--replay", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=130)
    found = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as folder:  # the system's may be in memory
        row = measure(found.env, found.replay, found.seconds, Path(folder))
    keep("resume_cost", [row])
    text = (
        "A checkpoint of TD3 on {env} with {replay_steps:,} steps of replay is "
        "{checkpoint_megabytes} MB. Saving took **{share_percent}%** of a {run_seconds} s run, its "
        "first and last saves included. Loading it to predict took {load_and_predict_seconds} s, "
        "and loading it to train took {restore_training_seconds} s."
    )
    print(publish(Path("docs/runs.md"), {"cost": textwrap.fill(text.format(**row), 100)}))


if __name__ == "__main__":
    main()
