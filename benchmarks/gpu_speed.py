"""Training speed on a GPU, beside Stable-Baselines3, for docs/gpu.md.

python -m benchmarks.gpu_speed [ROW ...]    measure with each framework that sees a GPU
python -m benchmarks.gpu_speed --page       write the table from the results so far
"""

import argparse
import importlib.util
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.publishing import keep, kept, publish
from benchmarks.speed.contest import Contender, alternate
from benchmarks.speed.workloads import GRID, TD3, WIDE, Workload, ppo, replayed
from zoo.algorithms import registry
from zoo.system import tables

ROWS = {  # none needs MuJoCo
    "ppo-cartpole": GRID["ppo-cartpole"],
    "ppo-wide": Workload("ppo", "Pendulum-v1", ppo(8, 128, 256, 10, WIDE)),
    "ppo-breakout": GRID["ppo-breakout"],
    "td3-pendulum": GRID["td3-pendulum"],
    "td3-medium": Workload("td3", "Pendulum-v1", replayed(256, (128, 128))),
    "td3-wide": Workload("td3", "Pendulum-v1", TD3),
    "sac-wide": Workload("sac", "Pendulum-v1", TD3),
    "bdq-pong": GRID["bdq-pong"],
}
TURNS = 3


def rates(names: list[str], places: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """Steps a second for each library and device. All start side by side, and then take turns."""
    contenders = {
        (name, library, device): Contender(
            library, replace(ROWS[name], settings=ROWS[name].settings | {"device": device})
        )
        for name in names
        for library, device in places
    }
    return [
        {"row": name, "library": library, "device": device, "rate": round(median(row["rates"]))}
        for (name, library, device), row in alternate(contenders, TURNS).items()
    ]


def peers(device: str) -> list[tuple[str, str]]:
    return [("sb3", device)] if importlib.util.find_spec("stable_baselines3") else []


def table(results: list[dict[str, Any]]) -> str:
    rate = {(x["row"], x["library"]): float(x["rate"]) for x in results}
    lines = []
    for name, backend in [key for key in rate if key[1] != "sb3"]:
        ours, peer = rate[name, backend], rate.get((name, "sb3"))
        cells = [f"{ours:,.0f}", *([f"{peer:,.0f}", f"{ours / peer:.1f}"] if peer else ["", ""])]
        lines.append([name, ROWS[name].described(), registry.TITLES[backend], *cells])
    header = ["Workload", "Settings", "Backend", "Steps/s", "SB3, steps/s", "Ratio"]
    return tables.markdown(header, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--page", action="store_true")
    asked = parser.parse_args()
    if not asked.page:
        backends = [x for x in registry.BACKENDS if registry.installed(x) and registry.has_gpu(x)]
        if not backends:
            raise SystemExit("No installed framework sees a GPU. See docs/gpu.md.")
        places = [(backend, "cuda") for backend in backends]
        names = asked.names or list(ROWS)
        others = [row for row in kept("gpu_speed") if row["row"] not in names]
        keep("gpu_speed", others + rates(names, places + peers("cuda")))
    print(publish(Path("docs/gpu.md"), {"speed": table(kept("gpu_speed"))}))


if __name__ == "__main__":
    main()
