"""PPO's defaults on MiniGrid's grid of codes, for docs/networks.md.

pip install minigrid
python -m benchmarks.networks

Runs are kept in runs/networks, so a stopped benchmark continues.
"""

import statistics
import sys
from pathlib import Path

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.experiments import records
from zoo.system import tables

RUNS = Path("runs/networks")
ENV = "minigrid:MiniGrid-DoorKey-5x5-v0"
SETTINGS = {
    "wrappers": ["minigrid.wrappers:ImgObsWrapper"],
    "image_encoder": "auto",
    "total_steps": 100_000,
    "episodes": 100,
    "eval_freq": 0,
    "compile": False,
    "threads": 1,
}
SEEDS = 3


def main() -> None:
    done = zoo.sweep("ppo", ENV, backends=registry.BACKENDS, seeds=SEEDS, out=RUNS, **SETTINGS)
    if done.failed:
        sys.exit(str(done.failed))
    runs, lines = records.find([RUNS], scored=True), []
    for backend in registry.BACKENDS:
        scores = [x.score for x in runs if x.backend == backend]
        figures = [f"{summary(scores):.3f}" for summary in (statistics.median, min)]
        lines.append([registry.TITLES[backend], str(len(scores)), *figures])
    rows = [{"backend": x.backend, "seed": x.options["seed"], "score": x.score} for x in runs]
    keep("networks", rows)
    header = ["Backend", "Seeds", "Median", "Worst"]
    print(publish(Path("docs/networks.md"), {"doorkey": tables.markdown(header, lines)}))


if __name__ == "__main__":
    main()
