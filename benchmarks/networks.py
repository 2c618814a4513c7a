"""PPO's defaults on MiniGrid's grid of codes, with each image encoder, for docs/networks.md.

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
    "total_steps": 100_000,
    "episodes": 100,
    "eval_freq": 0,
    "compile": False,
    "threads": 1,
    "workers": 1,
}
# The encoder, the backends, and the number of seeds on each.
TRIALS = [("auto", registry.BACKENDS, 3), ("pixels", ("torch",), 1)]


def main() -> None:
    rows, lines = [], []
    for encoder, backends, seeds in TRIALS:
        out, settings = RUNS / encoder, SETTINGS | {"image_encoder": encoder}
        done = zoo.sweep("ppo", ENV, backends=backends, seeds=seeds, out=out, **settings)
        if done.failed:
            sys.exit(str(done.failed))
        for backend in backends:
            runs = [x for x in records.find([out], scored=True) if x.backend == backend]
            about = {"image_encoder": encoder, "backend": backend}
            rows += [about | {"seed": x.options["seed"], "score": round(x.score, 3)} for x in runs]
            scores = [x.score for x in runs]
            figures = [f"{summary(scores):.2f}" for summary in (statistics.median, min)]
            lines.append([f"`{encoder}`", registry.TITLES[backend], str(len(scores)), *figures])
    keep("networks", rows)
    header = ["`image_encoder`", "Backend", "Seeds", "Median", "Worst"]
    print(publish(Path("docs/networks.md"), {"doorkey": tables.markdown(header, lines)}))


if __name__ == "__main__":
    main()
