"""The decision to compile, for training and for the parity checks alike."""

from typing import Any

from zoo.algorithms.base import Algorithm
from zoo.seam import Learner


def compile_as_asked(
    learner: Learner, algorithm: Algorithm[Any], asked: bool | None, steps: int
) -> bool:
    """Compile if asked to or, by default, if a run of that many environment steps gains by it.

    Returns whether compiling was both wanted and possible.
    """
    if asked is None:
        gradient_steps = steps * algorithm.gradient_steps_per_step()
        gradient_steps *= max(1, algorithm.loop_length() / 4)  # with memory, a plain step is a loop
        asked = learner.worth_compiling(gradient_steps, algorithm.minibatch_size())
    return asked and learner.compile()
