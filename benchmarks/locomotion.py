"""Branching DQN and NAF on their papers' locomotion tasks, beside TD3, for docs/benchmarks.md.

python -m benchmarks.locomotion

It trains the seeds that benchmarks/results/locomotion/ lacks, so a stopped benchmark continues.
"""

from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import seeds
from benchmarks.publishing import publish
from zoo.algorithms import registry
from zoo.experiments import plotting
from zoo.experiments.groups import Group
from zoo.settings.presets import preset
from zoo.system import tables

SEEDS = 2
ROWS = [("bdq", "Hopper-v5", 1500), ("bdq", "Walker2d-v5", 1500), ("naf", "HalfCheetah-v5", 4000)]
# TD3 gets the same data, network widths, updates and discount as the algorithm beside it.
SHARED = ["total_steps", "net_arch", "n_envs", "train_freq", "gradient_steps", "batch_size"]
SHARED += ["learning_starts", "gamma", "n_steps", "layer_norm", "lr_schedule"]


def trained(algorithm: str, env: str, **options: Any) -> Group:
    name = f"locomotion/{algorithm}_{env}"
    seeds.extend(name, algorithm, env, SEEDS, backends=registry.BACKENDS, **options)
    return Group(env, algorithm, seeds.load(name))


def cells(group: Group) -> list[str]:
    each = [[x.score for x in group.records if x.backend == name] for name in registry.BACKENDS]
    figures = [" and ".join(map(tables.number, scores)) for scores in each]
    return [f"{group.label} on {group.task}", *figures, tables.number(mean(map(mean, each)))]


def main() -> None:
    lines, panels = [], {}
    for algorithm, env, aim in ROWS:
        shared = {k: x for k, x in preset(algorithm, env).items() if k in SHARED}
        own, td3 = panels[env] = (
            trained(algorithm, env),
            trained("td3", env, preset="none", **shared),
        )
        least = min(
            mean(x.score for x in own.records if x.backend == name) for name in registry.BACKENDS
        )
        lines += [[*cells(own), f"{aim:,}" + ", **missed**" * (least < aim)], [*cells(td3), ""]]
    plotting.draw(panels).savefig("docs/images/locomotion.png")
    table = tables.markdown(["", "PyTorch", "TensorFlow", "Mean", "Aim"], lines)
    print(publish(Path("docs/benchmarks.md"), {"locomotion": table}))


if __name__ == "__main__":
    main()
