"""Acting outside training: for `predict` and for evaluation."""

from typing import Any, Protocol

import numpy as np

from zoo.algorithms.exploration import uniform_action
from zoo.errors import OptionError, SpaceError
from zoo.seam import Arrays
from zoo.training.policy import Policy


class Actor(Protocol):
    def __call__(self, obs: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
        """An action for each encoded observation, and the state to pass with the next ones.

        An episode starts from an empty state.
        """


def check_deterministic(deterministic: Any) -> None:
    if not isinstance(deterministic, bool | np.bool_):
        raise OptionError(
            f"deterministic must be True or False, not {deterministic!r}. "
            "Pass other arguments, such as action_mask, by name."
        )


def check_has_mask(policy: Policy, action_mask: Any) -> None:
    if action_mask is None and policy.algorithm.shapes.masked:
        raise SpaceError(
            "This policy was trained with action masks, so it has never learned to avoid "
            "forbidden actions. Pass action_mask, from info['action_mask'] or action_masks()."
        )


def check_has_no_memory(policy: Policy, method: str) -> None:
    if policy.algorithm.model.state_size:
        raise OptionError(
            f"This policy has memory, and {method} keeps nothing between calls. Make "
            "act = agent.actor(), and call act.reset() at each episode's start and act(obs) at "
            "each step. After a step, act.value() and act.outputs() describe it."
        )


def policy_actor(policy: Policy, deterministic: Any, rng: np.random.Generator) -> Actor:
    """An actor that uses the policy's current weights."""
    check_deterministic(deterministic)
    algorithm, infer = policy.algorithm, policy.network()

    def act(obs: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
        outputs = infer(obs | (state or algorithm.first_state(len(next(iter(obs.values()))))))
        state = algorithm.next_state(outputs)
        if deterministic:
            return algorithm.greedy(outputs), state
        return algorithm.sample(outputs, obs, rng), state

    return act


def interpreted(policy: Policy, obs: Arrays, batched: bool) -> dict[str, Any]:
    """The network's outputs for encoded observations, in the environment's units."""
    raw = policy.network()(obs)
    found = policy.algorithm.interpret(raw, policy.reward_unit(), policy.actions.affine)
    if batched:
        return found
    return {k: [y[0] for y in x] if isinstance(x, list) else x[0] for k, x in found.items()}


def uniform_actor(policy: Policy, rng: np.random.Generator) -> Actor:
    return lambda obs, state: (
        policy.actions.spread(uniform_action(policy.algorithm.shapes, obs, rng)),
        state,
    )
