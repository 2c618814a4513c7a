"""What the frameworks' defaults cost PPO, for docs/lessons/habits.md.

python -m benchmarks.habits
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import seeds
from benchmarks.publishing import publish
from benchmarks.scores import one_percent
from zoo.experiments import comparison, plotting
from zoo.experiments.groups import Group

ENV, SEEDS = "Pendulum-v1", 12
TORCH: dict[str, Any] = {"init": "torch", "adam_eps": 1e-8, "grad_clip": "global", "head_scale": 1}
# Keras's 1e-7 acts as 3.2e-6 at the first step and as less from then on, so this is its worst.
KERAS: dict[str, Any] = {"init": "keras", "adam_eps": 3.2e-6, "grad_clip": "tensor"}
ARMS = {
    "PyTorch's defaults": TORCH,
    "Keras's initial weights": TORCH | {"init": KERAS["init"]},
    "Keras's epsilon": TORCH | {"adam_eps": KERAS["adam_eps"]},
    "Keras's clipping": TORCH | {"grad_clip": KERAS["grad_clip"]},
    "All of Keras's": TORCH | KERAS,
    "The preset": {},
}


def main() -> None:
    groups = []
    for label, options in ARMS.items():
        name = "habits/" + label.lower().replace("'s", "").replace(" ", "_")
        seeds.extend(name, "ppo", ENV, SEEDS, backends="tensorflow", **options)
        groups.append(Group(ENV, label, seeds.load(name)))
    plotting.draw({f"PPO on {ENV}": groups}).savefig("docs/images/habits.png")
    on_the_way = [
        Group(ENV, group.label, [replace(x, score=x.curve[:, 2].mean()) for x in group.records])
        for group in groups
    ]
    final, whole = (
        comparison.compare_groups(x, one_percent(groups)).text(markdown=True).split("\n\n")
        for x in (groups, on_the_way)
    )
    filled = {"habits": "\n\n".join(final[1:]), "pace": whole[-1]}
    print(publish(Path("docs/lessons/habits.md"), filled))


if __name__ == "__main__":
    main()
