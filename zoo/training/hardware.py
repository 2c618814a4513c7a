"""Chooses a learner's device and thread count, where the user has not."""

import warnings
from dataclasses import replace
from typing import Any

from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm
from zoo.envs.randomness import PrivateGlobals
from zoo.errors import ZooWarning
from zoo.seam import Learner
from zoo.settings.plan import Plan
from zoo.system.machine import MOST_THREADS, cores

LARGE = 20_000_000  # weights times minibatch size; below it, threads or a GPU only add overhead


def is_large(algorithm: Algorithm[Any]) -> bool:
    return algorithm.shapes.pixels or algorithm.size() * algorithm.minibatch_size() >= LARGE


def new_learner(
    plan: Plan, algorithm: Algorithm[Any], spare: dict[str, Learner]
) -> tuple[Learner, Plan]:
    """A learner with arbitrary weights, and the plan with its device and threads.

    `spare` is a cache of learners. Consecutive runs can share it, to trace and compile only once.
    """
    large, asked, device = is_large(algorithm), plan.options.threads, plan.options.device
    if device == "auto" or (device == "cuda" and "device" in plan.automatic):
        plan = plan.decided(device="cuda" if large and registry.has_gpu(plan.backend) else "cpu")
    threads = asked or (min(cores(), MOST_THREADS) if large else 1)
    options = plan.options.model_copy(update={"threads": threads})
    setup = replace(algorithm.setup, options=options)
    key = repr(
        (plan.algorithm, plan.backend, replace(setup.shapes, own=None), dict(options) | {"seed": 0})
    )
    if key not in spare or setup.shapes.own:  # a user's encoder depends on the run's seed
        with PrivateGlobals(0, numpy=False):  # importing a framework draws from `random`
            spare[key] = registry.learner(plan.algorithm, plan.backend, setup)
    threads = spare[key].threads or cores()
    if asked and asked != threads:
        warnings.warn(
            f"{plan.backend} has already fixed its threads at {threads}, so the run uses that "
            f"many instead of {asked}, and may round differently. Use a new process.",
            ZooWarning,
            stacklevel=5,
        )
    return spare[key], plan.with_options(threads=threads)
