"""Acting outside training: for `predict` and for evaluation."""

from typing import Any, Protocol

import numpy as np

from zoo.algorithms.exploration import uniform_action
from zoo.errors import OptionError
from zoo.seam import Arrays
from zoo.training.policy import Policy


class Actor(Protocol):
    def __call__(self, obs: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
        """An action for each encoded observation, and the state to pass with the next ones.

        An episode starts from an empty state.
        """


def policy_actor(policy: Policy, deterministic: Any, rng: np.random.Generator) -> Actor:
    """The policy as it is now."""
    if not isinstance(deterministic, bool | np.bool_):
        raise OptionError(
            f"deterministic must be True or False, not {deterministic!r}. "
            "Pass other arguments, such as action_mask, by name."
        )
    algorithm, infer = policy.algorithm, policy.network()

    def act(obs: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
        outputs = infer(obs)
        if deterministic:
            return algorithm.greedy(outputs), state
        return algorithm.sample(outputs, obs, rng), state

    return act


def uniform_actor(policy: Policy, rng: np.random.Generator) -> Actor:
    return lambda obs, state: (uniform_action(policy.algorithm.shapes, obs, rng), state)
