"""The cross-framework benchmark of docs/benchmarks.md.

python -m benchmarks.scores                    write the page from benchmarks/results/scores/
python -m benchmarks.scores --train [WORD...]  first train what is missing, of rows with these words
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from benchmarks import seeds
from benchmarks.publishing import not_measured, publish
from zoo.algorithms import registry
from zoo.experiments import comparison, plotting
from zoo.experiments.comparison import with_interval
from zoo.experiments.groups import Group
from zoo.system import tables


class Row(NamedTuple):
    algorithm: str
    env: str
    steps: int
    aim: float | None  # None if the row is only there to compare the backends
    published: str
    seeds: int

    @property
    def task(self) -> str:
        """The id, without the module that registers it."""
        return self.env.rpartition(":")[2]

    @property
    def name(self) -> str:
        return f"scores/{self.algorithm}_{self.task.replace('/', '-')}"


K, BREAKOUT = 1000, "minatar:MinAtar/Breakout-v1"
ROWS = [  # the cheap ones first
    Row("ppo", "CartPole-v1", 50 * K, 500, "500 at 100k (Z)", 10),
    Row("vpg", "CartPole-v1", 200 * K, 500, "A2C 500 at 500k (Z)", 10),
    Row("bdq", "CartPole-v1", 50 * K, 500, "DQN 500 (Z)", 10),
    Row("td3", "Pendulum-v1", 20 * K, -155, "-152 (Z)", 10),
    Row("sac", "Pendulum-v1", 10 * K, -160, "-157 at 20k (Z)", 10),
    Row("crossq", "Pendulum-v1", 6 * K, -160, "", 20),
    Row("naf", "Pendulum-v1", 20 * K, -160, "DDPG -152 (Z)", 10),
    Row("ppo", "Pendulum-v1", 100 * K, -170, "-172 (Z)", 10),
    Row("bdq", "Pendulum-v1", 50 * K, -170, "", 10),
    Row("ppo", "Acrobot-v1", 300 * K, -80, "-73.5 at 1M (Z)", 10),
    Row("bdq", "Acrobot-v1", 100 * K, -80, "DQN -76.6 (Z)", 10),
    Row("sac", "MountainCarContinuous-v0", 50 * K, 90, "94.7 (Z)", 5),
    Row("ppo", "Reacher-v5", 100 * K, None, "", 10),
    Row("vpg", "Reacher-v5", 200 * K, None, "", 10),
    Row("sac", "Reacher-v5", 30 * K, None, "", 10),
    Row("crossq", "Reacher-v5", 20 * K, None, "", 10),
    Row("bdq", "Reacher-v5", 100 * K, -6, "", 10),
    Row("naf", "Reacher-v5", 100 * K, -5, "", 10),
    Row("td3", "Reacher-v5", 50 * K, -4.5, "-4.7 (A)", 10),
    Row("vpg", BREAKOUT, 1000 * K, 10, "", 3),
    Row("bdq", BREAKOUT, 500 * K, 10, "DQN about 10 at 5M (M)", 3),
    Row("ppo", "LunarLander-v3", 1000 * K, 260, "242 (Z)", 5),
    Row("ppo", "HalfCheetah-v5", 1000 * K, 5800, "5,784 (T); 1,443 (C)", 5),
    Row("ppo", "Hopper-v5", 1000 * K, 2600, "2,609 (T); 2,383 (C)", 5),
    Row("ppo", "Walker2d-v5", 1000 * K, 3600, "3,589 (T); 2,288 (C)", 5),
    Row("td3", "HalfCheetah-v5", 100 * K, 5500, "5,514 (A)", 3),
    Row("sac", "Hopper-v5", 100 * K, 2700, "SAC 1,103; SimbaV2 2,821 (S)", 3),
    Row("sac", "Walker2d-v5", 100 * K, 3000, "SAC 690; SimbaV2 3,023 (S)", 3),
    Row("sac", "HalfCheetah-v5", 100 * K, 8100, "SAC 6,156; CrossQ 8,112 (S)", 3),
]


def one_percent(groups: list[Group]) -> float:
    """Of the range from random play to solved."""
    return 0.01 * comparison.default_margin(groups) / comparison.MARGIN_SHARE


def write_page() -> str:
    scores, verdicts, absent = [], [], []
    panels: dict[str, dict[str, list[Group]]] = {name: {} for name in registry.ALGORITHMS}
    for row in ROWS:
        title = f"{row.algorithm} on {row.task}"
        if not (found := seeds.load(row.name)):
            absent.append(title)
            continue
        groups = [
            Group(row.env, registry.TITLES[name], [x for x in found if x.backend == name])
            for name in registry.BACKENDS
        ]
        panels[row.algorithm][title] = groups
        result = comparison.compare_groups(groups)
        (contrast,), means = result.contrasts, [x.mean for x in result.summaries]
        aim = "" if row.aim is None else f"{row.aim:,g}" + ", **missed**" * (min(means) < row.aim)
        test = contrast.test
        shown = [with_interval(x.mean, *x.mean_interval) for x in result.summaries]
        scores.append([title, f"{row.steps // K:,}k", test.pairs, *shown, aim, row.published])
        difference = with_interval(test.difference, test.low, test.high)
        (strict,) = comparison.compare_groups(groups, one_percent(groups)).contrasts
        margin = tables.number(strict.test.margin)
        verdicts.append([title, difference, margin, strict.verdict, contrast.verdict])
    pictures = []
    for name, own in panels.items():
        if own:
            plotting.draw(own).savefig(f"docs/images/{name}.png")
            pictures.append(f"![Learning curves of {name}](images/{name}.png)")
    filled = {
        "scores": tables.markdown(
            ["", "Steps", "Seeds", "PyTorch", "TensorFlow", "Aim", "Published"], scores
        )
        + not_measured(absent),
        "verdicts": tables.markdown(
            ["", "TensorFlow minus PyTorch [90%]", "1% margin", "Verdict at 1%", "At 5%"], verdicts
        ),
        "curves": "\n\n".join(pictures),
    }
    return publish(Path("docs/benchmarks.md"), filled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="WORD")
    parser.add_argument("--seeds", type=int, help="instead of each row's own number")
    found = parser.parse_args()
    words = found.train
    for row in ROWS if words is not None else ():
        if not words or any(word in row.name for word in words):
            settings = {"backends": registry.BACKENDS, "total_steps": row.steps}
            seeds.extend(row.name, row.algorithm, row.env, found.seeds or row.seeds, **settings)
    print(write_page())


if __name__ == "__main__":
    main()
