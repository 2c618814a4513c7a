"""`zoo.compare`: scores by group, and a verdict for the pairs of groups worth comparing."""

import itertools
import json
import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from zoo.errors import OptionError
from zoo.experiments import records, statistics
from zoo.experiments.records import Group
from zoo.experiments.statistics import Equivalence
from zoo.settings.config import PathLike
from zoo.system import tables
from zoo.system.tables import number

MARGIN_SHARE = 0.05  # of the range from random play to solved


@dataclass(frozen=True)
class Summary:
    task: str
    label: str
    scores: dict[int, float]  # by seed
    iqm: float
    iqm_interval: list[float]
    mean: float
    mean_interval: list[float]
    seconds: float  # the median run's
    unfinished: int  # runs that have no score


@dataclass(frozen=True)
class Contrast:
    task: str
    a: str
    b: str
    improvement: float  # the chance that b beats a
    test: Equivalence
    unfinished: bool

    @property
    def verdict(self) -> str:
        """With what it would take to decide."""
        if self.test.verdict != "undecided":
            return self.test.verdict
        if self.unfinished:
            return "undecided: some runs are unfinished"
        needed = self.test.seeds_needed
        return f"undecided: {f'needs about {needed:,} seeds' if needed else 'too near the margin'}"


def with_interval(centre: float, low: float, high: float) -> str:
    known = math.isfinite(low)
    return number(centre) + f" [{number(low)}, {number(high)}]" * known


@dataclass(frozen=True)
class Comparison:
    summaries: list[Summary]
    contrasts: list[Contrast]

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity, so the interval that one seed lacks is null."""
        data = json.loads(json.dumps(asdict(self)), parse_constant=lambda _: None)
        for contrast in data["contrasts"]:
            contrast |= contrast.pop("test")
        return data

    def _tables(self, task: str) -> Iterator[tuple[list[str], list[list[str]]]]:
        yield ["Runs", "Seeds", "IQM [95%]", "Mean [95%]", "Seconds"], [
            [x.label, str(len(x.scores)) + f" (+{x.unfinished} unfinished)" * bool(x.unfinished)]
            + [with_interval(x.iqm, *x.iqm_interval)]
            + [with_interval(x.mean, *x.mean_interval), f"{x.seconds:,.1f}"]
            for x in self.summaries
            if x.task == task
        ]  # fmt: skip
        if rows := [
            [x.a, x.b, str(x.test.pairs), with_interval(x.test.difference, x.test.low, x.test.high)]
            + [number(x.test.margin), f"{x.improvement:.2f}", x.verdict]
            for x in self.contrasts
            if x.task == task
        ]:
            yield ["A", "B", "Pairs", "B - A [90%]", "Margin", "P(B > A)", "Verdict"], rows

    def text(self, markdown: bool = False) -> str:
        blocks = []
        for task in dict.fromkeys(summary.task for summary in self.summaries):
            blocks.append(f"### {tables.escaped(task)}" if markdown else task)
            for header, rows in self._tables(task):
                if markdown:
                    blocks.append(
                        tables.markdown(header, [[*map(tables.escaped, x)] for x in rows])
                    )
                else:
                    blocks.append(tables.plain(header, rows))
        return "\n\n".join(blocks)

    def __str__(self) -> str:
        return self.text()


def summarise(group: Group) -> Summary:
    values = np.array([score for _, score in sorted(group.scores.items())])
    centres = statistics.interquartile_mean, statistics.mean
    iqm, mean = (float(centre(values)) for centre in centres)
    ends = [statistics.bootstrap(values, centre).tolist() for centre in centres]
    if len(values) == 1:
        ends = [[-math.inf, math.inf]] * 2
    seconds = float(np.median([record.seconds for record in group.finished]))
    unfinished = len(group.records) - len(values)
    return Summary(
        group.task, group.label, group.scores, iqm, ends[0], mean, ends[1], seconds, unfinished
    )


def default_margin(groups: Sequence[Group]) -> float:
    """Where Gymnasium calls no return solved, the best group's mean stands in for it."""
    every = [record for group in groups for record in group.finished]
    random, solved = np.mean([record.random for record in every]), every[0].solved
    if solved is None or solved <= random:
        solved = max(float(np.mean(list(group.scores.values()))) for group in groups)
    return float(MARGIN_SHARE * abs(solved - random))


def _worth_comparing(groups: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
    """Twins across backends, and each group with the first on its backend. Of just two: those."""
    first = {group.backend: group for group in reversed(groups)}
    for a, b in itertools.combinations(groups, 2):
        twins = a.label.replace(a.backend, b.backend, 1) == b.label
        if twins or len(groups) == 2 or a is first[b.backend]:
            yield a, b


def compare_groups(groups: Sequence[Group], margin: float | None = None) -> Comparison:
    contrasts, groups = [], [group for group in groups if group.finished]
    for task in dict.fromkeys(group.task for group in groups):
        own = [group for group in groups if group.task == task]
        for a, b in _worth_comparing(own):
            test = statistics.equivalence(a.scores, b.scores, margin or default_margin(own))
            chance = statistics.improvement(a.scores, b.scores)
            if unfinished := any(x.unfinished for x in a.records + b.records):
                test = replace(test, verdict="undecided")  # those that survive are no fair sample
            contrasts.append(Contrast(task, a.label, b.label, chance, test, unfinished))
    return Comparison([summarise(group) for group in groups], contrasts)


def compare(*folders: PathLike, margin: float | None = None) -> Comparison:
    """Compare the finished runs under these folders, by the score of each final policy.

    `margin` is the largest difference of means that does not matter, in units of return. By
    default it is 5% of the range from random play to solved.
    """
    if margin is not None and not (isinstance(margin, numbers.Real) and 0 < margin < math.inf):
        raise OptionError(f"margin must be a number above 0, not {margin!r}.")
    return compare_groups(records.grouped(records.find(folders, scored=True)), margin)
