"""Decides whether to compile, for both training and the parity checks."""

from typing import Any

from zoo.algorithms.base import Algorithm
from zoo.seam import Learner


def compile_as_asked(
    learner: Learner, algorithm: Algorithm[Any], asked: bool | None, steps: int
) -> bool:
    """Compile if asked to or, by default, if that saves time over `steps` environment steps.

    Returns whether compiling was both wanted and possible.
    """
    if asked is None:
        gradient_steps = steps * algorithm.gradient_steps_per_step()
        # With memory, an uncompiled gradient step loops over the sequence, so it costs more.
        gradient_steps *= max(1, algorithm.loop_length() / 4)
        asked = learner.worth_compiling(gradient_steps, algorithm.minibatch_size())
    return asked and learner.compile()
