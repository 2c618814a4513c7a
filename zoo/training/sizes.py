"""Estimates a run's memory use, and raises before anything is allocated if it cannot fit."""

import math
from typing import Any

import numpy as np

from zoo.algorithms.base import Algorithm, OffPolicy
from zoo.envs.source import Source
from zoo.errors import OptionError
from zoo.replay import buffer
from zoo.replay.ring import Fields, row_bytes
from zoo.system.machine import free_memory
from zoo.training.policy import Policy

COPIES_OF_WEIGHTS = 8  # with targets, gradients, Adam's moments and a checkpoint's copy
BYTES_A_PROCESS = 40 * 2**20  # Python, NumPy and Gymnasium


def action_fields(algorithm: Algorithm[Any]) -> Fields:
    shapes, fields = algorithm.shapes, Fields()
    if shapes.branches:
        fields["discrete"] = (len(shapes.branches),), np.dtype(np.int64)
    if shapes.continuous:
        fields["continuous"] = (shapes.continuous,), np.dtype(algorithm.options.dtype)
    return fields


def needs(policy: Policy, isolated: bool) -> list[tuple[int, str, str]]:
    """For each large allocation: a lower bound in bytes, a description and the options to lower."""
    algorithm = policy.algorithm
    options, shapes = algorithm.options, algorithm.shapes
    number = np.dtype(options.dtype).itemsize
    pixels = sum(math.prod(image.shape) for image in shapes.images)
    sample = number * (shapes.vector + sum(shapes.branches) + 3 * shapes.continuous + 1) + pixels
    sample += number * algorithm.model.state_size
    units = sum(shape[-1] for shape in algorithm.weight_shapes.values() if len(shape) == 2)
    activations, rows = 2 * number * (units + pixels), algorithm.minibatch_size()
    sized_by = "batch_size" if hasattr(options, "batch_size") else "n_steps"
    parts = [
        (
            COPIES_OF_WEIGHTS * number * algorithm.size(),
            f"A network of {algorithm.size():,} weights",
            "Lower net_arch or the other widths, bins or frame_stack",
        ),
        (
            isolated * options.n_envs * BYTES_A_PROCESS,
            f"A process for each of {options.n_envs:,} environments",
            "Lower n_envs",
        ),
    ]
    if isinstance(algorithm, OffPolicy):
        each = buffer.bytes_a_row(options, policy.observations.fields, action_fields(algorithm))
        raw, steps = row_bytes(policy.observations.fields), algorithm.gradient_steps()
        parts += [
            (
                options.buffer_size * each,
                f"A replay of {options.buffer_size:,} transitions",
                f"Lower buffer_size, for example to {free_memory() // each // 2:,}",
            ),
            (
                steps * rows * 2 * (raw + sample),
                f"An update of {steps:,} x {rows:,} transitions",
                "Lower batch_size, gradient_steps or train_freq",
            ),
        ]
    else:
        steps, epochs = options.n_steps * options.n_envs, getattr(options, "n_epochs", 0)
        parts += [
            (
                steps * (sample + number * units),
                f"A rollout of {options.n_envs:,} x {options.n_steps:,} steps",
                "Lower n_steps or n_envs; the run's length is total_steps",
            ),
            (16 * steps * epochs, f"The order of {epochs:,} epochs", "Lower n_epochs"),
        ]
    return [*parts, (rows * activations, f"A gradient step on {rows:,} rows", f"Lower {sized_by}")]


def check_fits(policy: Policy, source: Source) -> None:
    options = policy.algorithm.options
    if source.vector is not None and getattr(options, "buffer_size", math.inf) < 2 * options.n_envs:
        raise OptionError("buffer_size must be at least twice n_envs for a vector environment.")
    parts, free = needs(policy, source.isolated), free_memory()
    if (total := sum(size for size, _, _ in parts)) > free:
        size, what, fix = next((x for x in parts if x[0] > free), max(parts))
        whole = "" if size > free else f" and the whole run {total / 2**30:,.1f}"
        raise OptionError(
            f"{what} needs {size / 2**30:,.1f} GiB{whole}, but {free / 2**30:.1f} GiB is free. "
            f"{fix}, or free some memory."
        )
