"""Measurements as benchmarks/results/speed.json, a chart, and the tables of docs/speed.md."""

import json
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from importlib import metadata
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from benchmarks.publishing import machine, not_measured, publish
from benchmarks.speed import workloads
from zoo.algorithms.registry import TITLES
from zoo.storage.curves import COLOURS
from zoo.system.machine import cores
from zoo.system.tables import markdown

RESULTS, CHART = Path("benchmarks/results/speed.json"), Path("docs/images/speed.png")
PEERS = {"sbx": "SBX", "rltools": "RLtools"}
WHOLE_RUN_AIMS = {"cold": 2 / 3, "warm": 1 / 3}  # shares of Stable-Baselines3's time
NEAR_THE_LIMIT = 0.8
Row = dict[str, Any]


def load() -> dict[str, Row]:
    return json.loads(RESULTS.read_text())["results"] if RESULTS.exists() else {}


def save(results: dict[str, Row]) -> None:
    about = machine()
    layers = [str(path) for path in Path(".venv/peers").glob("lib/*/site-packages")]
    for found in [*metadata.distributions(), *metadata.distributions(path=layers)]:
        name = found.name.replace("_", "-")
        if name in ("stable-baselines3", "sb3-contrib", "sbx-rl", "jax", "rltools", "envpool"):
            about["versions"][name] = found.version
    rounded = json.loads(json.dumps(results), parse_float=lambda x: float(f"{float(x):.4g}"))
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in rounded.items())
    RESULTS.write_text(f'{{\n "about": {json.dumps(about)},\n "results": {{\n{rows}\n }}\n}}\n')


@dataclass
class Contest:
    """A row of the grid. Its speeds are multiples of Stable-Baselines3's in the same turn."""

    name: str
    row: Row

    def __post_init__(self) -> None:
        self.workload = workloads.named(self.name)

    def ratios(self, library: str) -> list[float]:
        turns = zip(self.row[library]["rates"], self.row["sb3"]["rates"], strict=True)
        return [rate / peer for rate, peer in turns]

    def ratio(self, library: str) -> float:
        return median(self.ratios(library))

    def limit(self) -> float | None:
        """If only the environment and the float32 products took time, each on all cores."""
        workload, machine = self.workload, self.row["limit"]
        if workload.ours.keys() & {"vec_env", "precision"}:
            return None
        seconds = self.row["sb3"]["multiplications"] / median(machine["products"])
        if workload.interface != "predict":
            copies = workload.settings["n_envs"] if workload.interface == "learn" else cores()
            seconds += 1 / (median(machine["environment"]) * min(copies, cores()))
        return 1 / seconds / median(self.row["sb3"]["rates"])

    def aim(self) -> float:
        """Where the limit is under twice the peer, the general aim is to come near the limit."""
        aim, limit = self.workload.aim, self.limit()
        return NEAR_THE_LIMIT * limit if limit and limit < aim == workloads.LEAST_AIM else aim

    def line(self) -> list[str]:
        limit, ours = self.limit(), [self.ratio(backend) for backend in TITLES]
        peers = [f"{PEERS[peer]} {self.ratio(peer):.1f}" for peer in self.workload.peers]
        return [
            self.name,
            f"{median(self.row['sb3']['rates']):,.0f}",
            f"{self.aim():.2g}",
            *(_judged(f"{ratio:.2f}", ratio >= self.aim()) for ratio in ours),
            f"{limit:.1f}" if limit else "",
            " / ".join(f"{ratio / limit:.0%}" for ratio in ours) if limit else "",
            ", ".join(peers),
        ]


def _judged(figure: str, met: bool) -> str:
    return figure if met else f"{figure}, missed"


def kind(name: str) -> str:
    return {"start": "start", "train": "whole", "sweep": "whole"}.get(name.split()[0], "grid")


def share(row: Row, backend: str, state: str) -> float:
    """Of the peer's time. A long run is timed only with a cold cache, which cannot flatter it."""
    return row.get(f"{backend} {state}", row[f"{backend} cold"]) / row["sb3"]


def line(name: str, row: Row) -> list[str]:
    if kind(name) == "grid":
        return Contest(name, row).line()
    if kind(name) == "start":
        peer, ours = median(row["sb3"]), [median(row[backend]) for backend in TITLES]
        return [name.split()[1], f"{peer:.1f}", *(_judged(f"{x:.1f}", x <= peer) for x in ours)]
    cells = [f"`{name}`", f"{row['sb3']:.0f}"]
    for backend, (state, aim) in product(TITLES, WHOLE_RUN_AIMS.items()):
        found, mark = share(row, backend, state), "" if f"{backend} {state}" in row else " (cold)"
        cells.append(_judged(f"{found:.2f}{mark}", found <= aim))
    return cells


def headline(contests: list[Contest], whole: list[Row]) -> str:
    """Of default settings: the rows with an option that adds speed are left out."""
    plain, rows = [each for each in contests if each.limit()], []
    for backend, title in TITLES.items():
        spreads = [[each.ratio(backend) for each in plain]]
        spreads += [[share(row, backend, state) for row in whole] for state in WHOLE_RUN_AIMS]
        cells = [f"{min(x):.2f} / {median(x):.2f} / {max(x):.2f}" if x else "" for x in spreads]
        rows.append([title, *cells])
    runs = [f"Time / SB3's, {len(whole)} {state} runs" for state in WHOLE_RUN_AIMS]
    return markdown(["Backend", f"Speed / SB3's, {len(plain)} workloads", *runs], rows)


def draw(contests: list[Contest]) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.24 * len(contests)), dpi=110, layout="constrained")
    axes, places = figure.subplots(), range(len(contests))
    for offset, (backend, title) in zip((-0.17, 0.17), TITLES.items(), strict=True):
        turns, heights = [each.ratios(backend) for each in contests], [y + offset for y in places]
        axes.hlines(heights, list(map(min, turns)), list(map(max, turns)), COLOURS[backend], lw=1)
        axes.plot(list(map(median, turns)), heights, "o", ms=4, color=COLOURS[backend], label=title)
    axes.plot([each.aim() for each in contests], places, "k|", ms=12, label="aim")
    axes.axvline(1, color="black", linestyle="--", lw=1)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 3, 5, 10, 20], ["1", "2", "3", "5", "10", "20"])
    axes.set_yticks(places, [each.name for each in contests])
    axes.set_ylim(len(contests) - 0.5, -0.5)
    axes.set_xlabel("speed, as a multiple of Stable-Baselines3's")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=3)
    figure.savefig(CHART)


def write(results: dict[str, Row], names: list[str]) -> None:
    by_kind = defaultdict(list)
    for name in filter(results.__contains__, names):
        by_kind[kind(name)].append(name)
    contests = [Contest(name, results[name]) for name in by_kind["grid"]]
    states = [f"{title}, {state}" for title in TITLES.values() for state in WHOLE_RUN_AIMS]
    beside = ["Ceiling", "Share of ceiling", "Other libraries"]
    headers = {
        "grid": ["Workload", "SB3, steps/s", "Aim", *TITLES.values(), *beside],
        "start": ["Workload", *(f"{title}, seconds" for title in ["SB3", *TITLES.values()])],
        "whole": ["Command", "SB3, seconds", *states],
    }
    tables = {
        key: markdown(header, [line(name, results[name]) for name in by_kind[key]])
        for key, header in headers.items()
    }
    tables["whole"] += not_measured([f"`{name}`" for name in names if name not in results])
    settings = [
        [x.name, x.workload.algorithm, x.workload.env, x.workload.described()] for x in contests
    ]
    tables["settings"] = markdown(["Workload", "Algorithm", "Environment", "Settings"], settings)
    whole = [results[name] for name in by_kind["whole"]]
    tables["headline"] = headline(contests, whole)
    about = json.loads(RESULTS.read_text())["about"]
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    tables["machine"] = textwrap.fill(f"On {about['hardware']}, with {versions}.", 100)
    draw(contests)
    publish(Path("docs/speed.md"), tables)
