"""Runs grouped by all but their seed, each group labelled by what sets it apart."""

import json
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from zoo.errors import ZooWarning
from zoo.experiments import tasks
from zoo.experiments.grid import briefly
from zoo.experiments.records import Record
from zoo.seam import State
from zoo.training.steering import STOPPING

INCIDENTAL = (
    *("seed", "vec_env", "eval_freq", "eval_episodes"),
    *("log_freq", "log_info", "checkpoint_freq", "keep_checkpoints"),
)
# Left out of labels, because the task, the conditions or other options already show them.
SHOWN_OTHERWISE = (*tasks.DEFINING, "device", "preset", "init_from", "init_best")
ROUNDING = ("threads", "compile")  # these change nothing but speed and rounding


@dataclass
class Group:
    """Runs that differ in their seed alone."""

    task: str
    label: str
    records: list[Record] = field(default_factory=list)

    @property
    def scores(self) -> dict[int, float]:
        return {record.seed: record.score for record in self.finished}

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if not record.unfinished]

    @property
    def backend(self) -> str:
        return self.records[0].backend


def _distinctive(record: Record) -> State:
    left_out = [*INCIDENTAL, *SHOWN_OTHERWISE]
    if all(record.options.get(name) is None for name in STOPPING):
        left_out.append("eval_metric")  # it then picks only the best policy, which is not scored
    return {name: x for name, x in record.options.items() if name not in left_out}


def _label(record: Record, peers: Sequence[Record]) -> str:
    """Its algorithm and backend, the options in which its peers differ, and its conditions."""
    words = [record.algorithm, record.backend]
    if record.role and sum((x.role, x.backend) == (record.role, record.backend) for x in peers) < 2:
        words.append(record.role)
    else:
        for name, value in _distinctive(record).items():
            among = [x for x in peers if name not in ROUNDING or x.backend == record.backend]
            if any(x.options.get(name) != value for x in among):
                words.append(f"{name}={briefly(value)}")
    return ", ".join([" ".join(words), *record.conditions])


def _split(records: Sequence[Record], key: Callable[[Record], Any]) -> list[list[Record]]:
    parts: dict[str, list[Record]] = {}
    for record in records:
        parts.setdefault(json.dumps(key(record), sort_keys=True), []).append(record)
    return list(parts.values())


def _seeds_of_one_thing(peers: Sequence[Record]) -> list[list[Record]]:
    """Group by setting. ROUNDING options split a group only if a seed would occur twice in it."""

    def setting(x: Record) -> Any:
        return x.backend, x.conditions, _distinctive(x) | dict.fromkeys(ROUNDING)

    found = []
    for runs in _split(peers, setting):
        repeated = len({x.seed for x in runs}) < len(runs)
        found += _split(runs, _distinctive) if repeated else [runs]
    return found


def grouped(records: Sequence[Record], allow_env_change: bool = False) -> list[Group]:
    """A seed that comes twice is told apart by its folder or, within one folder, counted once.

    With `allow_env_change` an environment's variants are one task, and the labels name them.
    """
    played = [record.task for record in records if record.task]
    titles = tasks.titles(played, warn=not allow_env_change)
    if allow_env_change:
        variants = {(task.family, title) for task, title in zip(played, titles, strict=True)}
        counts = Counter(family for family, _ in variants)
        records = [
            replace(x, conditions=(*x.conditions, f"on {title}")) if counts[task.family] > 1 else x
            for x, task, title in zip(records, played, titles, strict=True)
        ]
        titles = [
            task.family if counts[task.family] > 1 else title
            for task, title in zip(played, titles, strict=True)
        ]
    kinds: dict[tuple[str, str], list[Record]] = {}
    for record, title in zip(records, titles, strict=True):
        kinds.setdefault((title, record.algorithm), []).append(record)
    groups: dict[tuple[str, str], Group] = {}
    for (task, _), peers in kinds.items():
        settings = _seeds_of_one_thing(peers)
        for runs in settings:
            label = _label(runs[0], [others[0] for others in settings])
            by_source = len({(x.seed, x.source) for x in runs}) > len({x.seed for x in runs})
            for run in sorted(runs, key=lambda run: bool(run.unfinished)):
                name = f"{label} in {run.source}" if by_source else label
                group = groups.setdefault((task, name), Group(task, name))
                if any(run.seed == other.seed for other in group.records):
                    message = f"{name} has seed {run.seed} twice on {task}; it is counted once."
                    warnings.warn(message, ZooWarning, stacklevel=3)
                else:
                    group.records.append(run)
    return list(groups.values())
