"""How long a run is: its total steps, its last step and its number of updates."""

import warnings
from dataclasses import replace
from typing import Any

from zoo.algorithms.base import Algorithm, OnPolicy
from zoo.errors import OptionError, ZooWarning
from zoo.settings import presets
from zoo.settings.plan import Plan

# A run's last update takes the schedule's final value, which is near zero for a decaying rate. With
# fewer updates than this, that would waste half of the run or all of it.
FEWEST_SCHEDULED_UPDATES = 3


def default_length(plan: Plan) -> int:
    return plan.options.total_steps or plan.least_steps or presets.DEFAULT_STEPS


def reaching(plan: Plan, algorithm: Algorithm[Any], goal: int) -> Plan:
    """The plan for training up to step `goal`, with total_steps set or extended as needed.

    Schedules end at total_steps.
    """
    total, first_update = plan.options.total_steps, algorithm.update_times()[0]
    if total is None:
        total = max(plan.least_steps, goal)
        if not update_count(algorithm, total) and first_update <= presets.DEFAULT_STEPS:
            total = presets.DEFAULT_STEPS
            warnings.warn(
                f"The first update comes at step {first_update:,}, so these {goal:,} steps will "
                f"not change the policy. They are taken as the start of a run of {total:,}, and "
                "exploration, learning rates and evaluations are planned for that length. Set "
                "total_steps to plan another.",
                ZooWarning,
                stacklevel=5,
            )
        plan = plan.with_options(total_steps=total)
    elif goal > total:
        open_ended = plan.extensions > 0 and goal < 2 * total
        plan = replace(plan, extensions=plan.extensions + 1, open_ended=open_ended)
        plan = plan.with_options(total_steps=goal)
    check_has_update(algorithm, max(total, goal))
    return plan


def schedule_length(plan: Plan, algorithm: Algorithm[Any]) -> int | None:
    """The steps that schedules span, or None if each is held at its mean."""
    total = default_length(plan)
    too_short = update_count(algorithm, total) < FEWEST_SCHEDULED_UPDATES
    return None if plan.open_ended or too_short else total


def last_step(algorithm: Algorithm[Any], goal: int) -> int:
    """The step at which training ends: `goal` rounded up to a multiple of n_envs or a rollout."""
    options = algorithm.options
    stride = algorithm.update_times()[1] if options.finish_rollout else options.n_envs
    return -(-goal // stride) * stride


def update_count(algorithm: Algorithm[Any], total: int) -> int:
    first, between = algorithm.update_times()
    return max((last_step(algorithm, total) - first) // between + 1, 0)


def check_has_update(algorithm: Algorithm[Any], total: int) -> None:
    options, first_update = algorithm.options, algorithm.update_times()[0]
    if not update_count(algorithm, total):
        if isinstance(algorithm, OnPolicy):
            cause, lower = f"a rollout is {options.n_envs:,} x {options.n_steps:,}", "n_steps"
        else:
            cause, lower = f"learning_starts is {options.learning_starts:,}", "learning_starts"
        raise OptionError(
            f"A run of {total:,} steps would take no gradient step: {cause}, so the first update "
            f"comes at step {first_update:,}. Raise total_steps, or lower {lower} or n_envs."
        )
