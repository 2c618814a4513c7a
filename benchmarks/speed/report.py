"""Measurements as benchmarks/results/speed.json, a chart, and the tables of docs/speed.md."""

import json
import statistics
import textwrap
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.publishing import machine, publish
from benchmarks.speed.workloads import STEADY_RUN, WORKLOADS
from zoo.algorithms.registry import TITLES
from zoo.storage.curves import COLOURS
from zoo.system.tables import markdown

RESULTS, CHART = Path("benchmarks/results/speed.json"), Path("docs/images/speed.png")
NAMES = TITLES | {"sb3": "Stable-Baselines3", "sbx": "SBX"}
PARTS = ("environment", "acting", "replay", "update")
Row = dict[str, Any]


def summarise(tried: list[Row]) -> Row:
    """At the thread count that was kept."""
    best = max(tried[:2], key=lambda row: row.get("steps_per_second", 0))
    rows = [row for row in tried if row["threads"] == best["threads"]]

    def median(key: str, among: list[Row] = rows) -> float:
        return round(statistics.median(row[key] for row in among), 2)

    summary = {"repeats": len(rows), "threads": rows[0]["threads"], "peak_mib": median("peak_mib")}
    if "steps_per_second" not in rows[0]:
        return summary | {"wall_seconds": median("wall_seconds")}
    summary |= {
        "steps_per_second": median("steps_per_second"),
        "all_steps_per_second": [round(row["steps_per_second"]) for row in rows],
        "start_up_seconds": [round(x, 1) for row in rows if (x := row.get("start_up_seconds"))],
    }
    if "shares" in rows[0]:
        shares = {part: median(part, [row["shares"] for row in rows]) for part in PARTS}
        summary |= {"compiled": rows[0]["compiled"], "shares": shares}
    return summary


def tables(results: dict[str, dict[str, Row]]) -> dict[str, str]:
    speed, detail, presets = [], [], []
    for name, by in results.items():
        if name not in WORKLOADS:
            seconds = [f"{by[key]['wall_seconds']:.0f}" for key in ("torch", "tensorflow", "sb3")]
            presets.append([name, *seconds])
            continue
        ratios = {
            key: x["steps_per_second"] / by["sb3"]["steps_per_second"] for key, x in by.items()
        }
        shown = [
            f"{ratios[k]:.2f}" if k in by else ""
            for k in ("torch", "tensorflow", "sbx", "environment")
        ]
        for index, backend in enumerate(TITLES):
            shown[index] += ", missed" * (ratios[backend] < (WORKLOADS[name].target or 0))
        speed.append([name, f"{WORKLOADS[name].target:g}", *shown])
        for library in (key for key in NAMES if key in by):
            row = by[library]
            each = row["all_steps_per_second"]
            total = row["start_up_seconds"][0] + STEADY_RUN / row["steps_per_second"]
            shares = " / ".join(f"{100 * x:.0f}" for x in row.get("shares", {}).values())
            detail.append([
                name, NAMES[library], row["threads"],
                f"{row['steps_per_second']:,.0f} ({min(each):,}-{max(each):,})",
                " / ".join(f"{x:.0f}" for x in row["start_up_seconds"]),
                f"{total:,.0f}", f"{row['peak_mib']:,.0f}", shares,
            ])  # fmt: skip
    return {
        "speed": markdown(
            ["Workload", "Aim", "PyTorch", "TensorFlow", "SBX", "Environment alone"], speed
        ),
        "detail": markdown(
            ["Workload", "Library", "Threads", "Steps/s (range)", "Start-up, s: cold / warm"]
            + ["1M steps, s", "Peak MiB", "% environment / acting / replay / update"],
            detail,
        ),
        "presets": markdown(["Preset", "PyTorch", "TensorFlow", "Stable-Baselines3"], presets),
    }


def draw(results: dict[str, dict[str, Row]]) -> None:
    names = [name for name in WORKLOADS if name in results]
    figure = Figure(figsize=(8, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for offset, library in zip((-0.27, 0, 0.27), ("torch", "tensorflow", "sbx"), strict=True):
        for index, name in enumerate(names):
            if row := results[name].get(library):
                peer = results[name]["sb3"]["steps_per_second"]
                ratio, each = row["steps_per_second"] / peer, row["all_steps_per_second"]
                label = NAMES[library] if index == 0 else None
                axes.bar(
                    index + offset, ratio, 0.25, color=COLOURS.get(library, "0.6"), label=label
                )
                axes.vlines(index + offset, min(each) / peer, max(each) / peer, color="black", lw=1)
                axes.text(
                    index + offset,
                    max(each) / peer,
                    f"{ratio:.2f}",
                    size=8,
                    ha="center",
                    va="bottom",
                )
    axes.axhline(1, color="black", linestyle="--", lw=1, label="Stable-Baselines3")
    axes.set_xticks(range(len(names)), names)
    axes.set_ylabel("steps a second, times Stable-Baselines3")
    axes.legend()
    CHART.parent.mkdir(exist_ok=True)
    figure.savefig(CHART)


def write(rows: list[Row]) -> str:
    grouped: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        grouped[row["workload"]][row["library"]].append(row)
    results = {name: {key: summarise(x) for key, x in by.items()} for name, by in grouped.items()}
    about = machine()
    about["versions"]["stable-baselines3"] = metadata.version("stable-baselines3")
    for found in metadata.distributions(
        path=[*map(str, Path(".venv/sbx").glob("lib/*/site-packages"))]
    ):
        if found.name in ("sbx-rl", "sbx_rl", "jax"):
            about["versions"][found.name] = found.version
    RESULTS.write_text(json.dumps(about | {"results": results}, indent=1) + "\n")
    draw(results)
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    described = textwrap.fill(f"On {about['hardware']}, with {versions}.", 100)
    return publish(Path("docs/speed.md"), tables(results) | {"machine": described})
