"""The latest step of the training environments, in their original spaces, for callbacks."""

from dataclasses import dataclass
from typing import Any

from zoo.envs.spaces import tree
from zoo.seam import Array, Arrays
from zoo.training.loop import Loop


@dataclass(frozen=True)
class Step:
    """Each field has a row for each environment, and is a copy. Nothing is normalised or scaled."""

    obs: Any  # what the agent acted on; for a Dict space, a dict of batches
    actions: Any  # as the environments received them
    rewards: Array
    terminated: Array
    truncated: Array
    next_obs: Any  # where an episode ended, its last observation and not the next one's first
    infos: list[dict[str, Any]]


def last_step(loop: Loop) -> Step | None:
    if loop.latest is None or loop.collector.pool is None:
        return None
    (obs, action, transition), codec = loop.latest, loop.policy.observations

    def assembled(raw: Arrays) -> Any:
        return tree.assemble(codec.space, (raw[key].copy() for key in codec.leaves))

    terminated = transition.terminated.copy()
    terminated[transition.idle] = False  # these environments only reset in this step
    return Step(
        assembled(obs),
        loop.policy.actions.batched({key: x.copy() for key, x in action.items()}),
        transition.reward.copy(),
        terminated,
        transition.truncated.copy(),
        assembled(transition.next_obs),
        loop.collector.infos(),
    )
