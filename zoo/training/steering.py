"""Evaluation metrics and early stopping."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from zoo.errors import OptionError, suggest
from zoo.seam import Array
from zoo.settings.options import Options
from zoo.settings.plan import Plan
from zoo.storage.history import RESERVED, SUCCESS, SUCCESS_RATE, History, averaged, column_of
from zoo.system.tables import number

STOPPING = ("stop_at", "stop_patience")


@dataclass(frozen=True)
class Metric:
    """A number that each episode has: its return, its length, or the last value of an info key."""

    name: str = "return"
    sign: int = 1  # -1 if less is better

    @classmethod
    def named(cls, text: str) -> Self:
        if not isinstance(text, str) or not (name := text.removeprefix("min:")):
            raise OptionError(
                f"A metric is return, length, success_rate or a key of info, not {text!r}."
            )
        return cls(SUCCESS_RATE if name == SUCCESS else name, 1 if name == text else -1)

    @property
    def key(self) -> str | None:
        """The `info` key, or None for return and length. "info.length" names the key "length"."""
        if self.name in ("return", "length"):
            return None
        bare = self.name.removeprefix("info.")
        return SUCCESS if self.name == SUCCESS_RATE else bare if bare in RESERVED else self.name

    def in_episodes(self, history: History) -> Array:
        values = history.episodes.column(self.name if self.key is None else column_of(self.key))
        seen = self.key == SUCCESS and SUCCESS in history.episodes.columns
        return np.nan_to_num(values) if seen else values

    def in_evaluations(self, history: History) -> Array:
        name = "mean" if self.name == "return" else self.name
        return history.evaluations.column(name if self.key is None else averaged(self.key))


RETURN = Metric()


def recorded_keys(options: Options) -> tuple[str, ...]:
    """The `info` keys in log_info and eval_metric. is_success is also recorded when present."""
    key = Metric.named(options.eval_metric).key
    return tuple(dict.fromkeys([*options.log_info, *([key] if key else [])]))


def may_stop(options: Options) -> bool:
    return options.stop_at is not None or options.stop_patience is not None


def check(plan: Plan) -> None:
    options = plan.options
    metric, goal = Metric.named(options.eval_metric), options.stop_at
    if metric.name == SUCCESS_RATE and goal is not None and not 0 <= goal <= 1:
        hint = f" For {goal:g}%, write {goal / 100:g}." if 1 < goal <= 100 else ""
        raise OptionError(f"stop_at cannot be {goal:g}: success_rate runs from 0 to 1.{hint}")
    if metric.name == "length" and goal is not None and goal < 1:
        raise OptionError(f"stop_at cannot be {goal:g}: an episode's length is at least 1.")
    if options.init_best and options.init_from is None:
        raise OptionError("init_best picks the best policy of a run. Name that run as init_from.")
    if may_stop(options) and options.eval_freq == 0 and "eval_freq" not in plan.automatic:
        raise OptionError(
            "stop_at and stop_patience need periodic evaluations, so eval_freq cannot be 0."
        )


def unknown_metric(plan: Plan, history: History, reported: Collection[str]) -> OptionError | None:
    """An error if no episode has reported eval_metric. `reported`: the latest evaluation's keys."""
    text = plan.options.eval_metric
    metric = Metric.named(text)
    if metric.key is None or metric.key in reported:
        return None
    earlier = [metric.in_evaluations(history)]
    if not plan.has_eval_env:
        earlier.append(metric.in_episodes(history))
    if not np.isnan(np.concatenate(earlier)).all():
        return None
    prefix = "min:" if metric.sign < 0 else ""
    known = ["return", "length", *(SUCCESS_RATE if x == SUCCESS else x for x in reported)]
    hint = suggest(metric.name, known).replace(" '", f" '{prefix}", 1)
    return OptionError(
        f"eval_metric is {text!r}, but no episode has had a number {metric.key!r} in its info."
        f"{hint} The metrics here are {', '.join(known)}. If it is rare, give it in the other "
        f"episodes too, as {'False' if metric.key == SUCCESS else 'nan'}. No training is lost: "
        "go on with `zoo resume DIR --eval-metric M`, or with agent.save(path) and "
        "zoo.load(path, eval_metric=M)."
    )


def reason_to_stop(options: Options, history: History, steps: int) -> str | None:
    """Why the run stops at this step, or None.

    It depends only on the history, so a resumed run stops at the same step as an uninterrupted one.
    """
    table = history.evaluations
    if not table or table.column("step")[-1] != steps:
        return None
    metric = Metric.named(options.eval_metric)
    values = metric.in_evaluations(history)[history.first_comparable :]
    if not len(values) or np.isnan(values[-1]):
        return None
    scores, goal, patience = metric.sign * values, options.stop_at, options.stop_patience
    if goal is not None and scores[-1] >= metric.sign * goal:
        return f"its evaluation's {metric.name} of {number(values[-1])} reached stop_at={goal:g}"
    if patience is not None and len(scores) - 1 - np.nanargmax(scores) >= patience:
        return (
            f"its evaluations' {metric.name} did not improve on "
            f"{number(values[np.nanargmax(scores)])} within stop_patience={patience}"
        )
    return None


def news(options: Options, history: History) -> str:
    """For the progress line: the recent training return, and the latest evaluation."""
    recent = history.recent_return()
    words = [f"return {'-' if recent is None else number(recent)}"]
    if history.evaluations:
        row = history.evaluations.latest()
        words.append(f"eval {number(row['mean'])}")
        metric = Metric.named(options.eval_metric)
        if metric.name not in ("return", SUCCESS_RATE):
            words.append(f"{metric.name} {number(metric.in_evaluations(history)[-1])}")
        if not np.isnan(rate := row.get(SUCCESS_RATE, np.nan)):
            words.append(f"success {rate:.0%}")
    return "  ".join(words)
