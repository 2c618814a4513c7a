"""`zoo.compare`: scores by group, and a verdict for the pairs of groups worth comparing."""

import itertools
import json
import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from zoo.envs.source import EnvLike
from zoo.errors import OptionError
from zoo.experiments import records, statistics
from zoo.experiments.groups import Group, grouped
from zoo.experiments.statistics import Equivalence
from zoo.settings.config import PathLike
from zoo.system import notebooks, tables
from zoo.system.relay import each_warning_once
from zoo.system.tables import number
from zoo.training.steering import RETURN, Metric

MARGIN_SHARE = 0.05  # of the range from random play to solved


class Scores(dict[int, float]):
    """Looked up by seed and iterated by score, as a pandas Series is. `keys` gives the seeds."""

    def __iter__(self) -> Iterator[float]:  # type: ignore[override]
        return iter(self.values())


@dataclass(frozen=True)
class Summary:
    task: str
    label: str
    scores: Scores
    iqm: float
    iqm_interval: list[float]
    mean: float
    mean_interval: list[float]
    seconds: float  # the median run's
    unfinished: int  # runs that have no score
    capped: int  # scored episodes that were stopped at the cap, over all seeds
    episodes: int  # scored, over all seeds
    info: dict[str, float] = field(default_factory=dict)  # means of log_info, and success_rate


@dataclass(frozen=True)
class Contrast:
    task: str
    a: str
    b: str
    improvement: float  # the chance that b scores higher than a
    test: Equivalence
    unfinished: bool

    @property
    def verdict(self) -> str:
        """The verdict and, if it is undecided, what it would take to decide."""
        if self.test.verdict != "undecided":
            return self.test.verdict
        if self.unfinished:
            return "undecided: some runs are unfinished"
        if not (needed := self.test.seeds_needed):
            return "undecided: too near the margin"
        unit = 10 ** max(len(str(needed)) - 2, 0)  # the estimate is rough, so show two digits
        return f"undecided: needs about {-(-needed // unit) * unit:,} seeds"

    @property
    def verdict_in_full(self) -> str:
        """The verdict, with the collapse rate that "equivalent" could have missed."""
        if self.verdict != "equivalent":
            return self.verdict
        return (
            f"equivalent (a collapse rate up to {self.test.missed_collapse_rate:.0%} is possible)"
        )


def with_interval(centre: float, low: float, high: float) -> str:
    if not math.isfinite(low):
        return number(centre)
    return f"{number(centre)} [{number(low)}, {number(high)}]"


def _summary_cells(x: Summary) -> dict[str, str]:
    unfinished = f" (+{x.unfinished} unfinished)" if x.unfinished else ""
    return {
        "Runs": x.label,
        "Seeds": f"{len(x.scores)}{unfinished}",
        "IQM [95%]": with_interval(x.iqm, *x.iqm_interval),
        "Mean [95%]": with_interval(x.mean, *x.mean_interval),
        "Seconds": f"{x.seconds:,.1f}",
        "Capped episodes": f"{x.capped:,} of {x.episodes:,}",
    } | {f"Mean {key}": number(mean) for key, mean in x.info.items()}


def _contrast_cells(x: Contrast) -> dict[str, str]:
    return {
        "A": x.a,
        "B": x.b,
        "Pairs": str(x.test.pairs),
        "B - A [90%]": with_interval(x.test.difference, x.test.low, x.test.high),
        "Margin": number(x.test.margin),
        "P(B > A)": f"{x.improvement:.2f}",
        "Verdict": x.verdict_in_full,
    }


@dataclass(frozen=True, repr=False)
class Comparison:
    summaries: list[Summary]
    contrasts: list[Contrast]
    metric: str = "return"

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity, so the unbounded interval of a single seed is null."""
        data = json.loads(json.dumps(asdict(self)), parse_constant=lambda _: None)
        if self.metric == "return":
            del data["metric"]
        for contrast in data["contrasts"]:
            contrast |= contrast.pop("test")
        return data

    def _tables(self, task: str) -> Iterator[tuple[list[str], list[list[str]]]]:
        summaries = [x for x in self.summaries if x.task == task]
        hidden = () if any(x.capped for x in summaries) else ("Capped episodes",)
        contrasts = [_contrast_cells(x) for x in self.contrasts if x.task == task]
        for rows in filter(None, ([*map(_summary_cells, summaries)], contrasts)):
            header = [*dict.fromkeys(name for row in rows for name in row if name not in hidden)]
            yield header, [[row.get(name, "") for name in header] for row in rows]

    def _titles(self) -> dict[str, str]:
        by = "" if self.metric == "return" else f", by {self.metric}"
        return {summary.task: summary.task + by for summary in self.summaries}

    def text(self, markdown: bool = False) -> str:
        blocks = []
        for task, title in self._titles().items():
            blocks.append(f"### {tables.escaped(title)}" if markdown else title)
            for header, rows in self._tables(task):
                if markdown:
                    blocks.append(
                        tables.markdown(header, [[*map(tables.escaped, x)] for x in rows])
                    )
                else:
                    blocks.append(tables.plain(header, rows))
        return "\n\n".join(blocks)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        blocks = []
        for task, title in self._titles().items():
            blocks.append(notebooks.element("h4", title))
            blocks += [notebooks.table(header, rows) for header, rows in self._tables(task)]
        return "".join(blocks)


def summarise(group: Group) -> Summary:
    values = np.array([score for _, score in sorted(group.scores.items())])
    infos = [record.info for record in group.finished]
    shared = [key for key in infos[0] if all(key in info for info in infos)]
    return Summary(
        group.task,
        group.label,
        Scores(group.scores),
        iqm=float(statistics.interquartile_mean(values)),
        iqm_interval=statistics.interval(values, statistics.TRIM).tolist(),
        mean=float(values.mean()),
        mean_interval=statistics.interval(values).tolist(),
        seconds=float(np.median([record.seconds for record in group.finished])),
        unfinished=len(group.records) - len(values),
        capped=sum(record.capped for record in group.finished),
        episodes=sum(record.episodes for record in group.finished),
        info={key: float(np.mean([info[key] for info in infos])) for key in shared},
    )


def default_margin(groups: Sequence[Group], sign: int = 1) -> float:
    """Without a reward threshold from Gymnasium, the best group's mean counts as solved."""
    every = [record for group in groups for record in group.finished]
    random, solved = np.mean([record.random for record in every]), every[0].solved
    if solved is None or solved <= random:
        solved = sign * max(sign * float(np.mean([*group.scores.values()])) for group in groups)
    return float(MARGIN_SHARE * abs(solved - random))


def _worth_comparing(groups: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
    """Pairs each group with its twin on the other backend, and with the first on its own backend.

    If there are only two groups, they are the one pair.
    """
    first = {group.backend: group for group in reversed(groups)}
    for a, b in itertools.combinations(groups, 2):
        twins = a.label.replace(a.backend, b.backend, 1) == b.label
        if twins or len(groups) == 2 or a is first[b.backend]:
            yield a, b


def compare_groups(
    groups: Sequence[Group], margin: float | None = None, metric: Metric = RETURN
) -> Comparison:
    contrasts, groups = [], [group for group in groups if group.finished]
    for task in dict.fromkeys(group.task for group in groups):
        own = [group for group in groups if group.task == task]
        for a, b in _worth_comparing(own):
            within = margin or default_margin(own, metric.sign)
            test = statistics.equivalence(a.scores, b.scores, within)
            chance = statistics.improvement(a.scores, b.scores)
            # The finished runs alone are a biased sample.
            if unfinished := any(x.unfinished for x in a.records + b.records):
                test = replace(test, verdict="undecided", missed_collapse_rate=None)
            contrasts.append(Contrast(task, a.label, b.label, chance, test, unfinished))
    return Comparison([summarise(group) for group in groups], contrasts, metric.name)


def compare(
    *folders: PathLike,
    metric: str = "return",
    margin: float | None = None,
    allow_env_change: bool = False,
    env: EnvLike | None = None,
    wrappers: Sequence[Any] | None = None,
    encoder: Any = None,
    algorithm: str | None = None,
) -> Comparison:
    """Compare the finished runs under these folders, by the score of each final policy.

    `metric` is return, length, success_rate or a key of `info`; min:KEY says that less is better.
    `margin` is the largest difference of means that does not matter, in the metric's units. By
    default it is 5% of the range from random play to solved. Runs on variants of an
    environment, such as before and after an edit, are compared only with `allow_env_change`.
    `env`, `wrappers`, `encoder` and `algorithm` are as in `zoo.load`. They are needed only to score
    runs that use your code and have no score yet.
    """
    by = Metric.named(metric)
    code = {"env": env, "wrappers": wrappers, "encoder": encoder, "algorithm": algorithm}
    if margin is not None and not (isinstance(margin, numbers.Real) and 0 < margin < math.inf):
        raise OptionError(f"margin must be a number above 0, not {margin!r}.")
    with each_warning_once():
        found = records.find(folders, True, by, allow_env_change=allow_env_change, **code)
    return compare_groups(grouped(found, allow_env_change), margin, by)
