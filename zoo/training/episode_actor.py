"""Acting in the user's own loop, for a policy with recurrent state or stacked frames."""

from typing import Any

import numpy as np

from zoo.envs.spaces import tree
from zoo.errors import OptionError, SpaceError
from zoo.seam import Array, Arrays
from zoo.settings.padding import padding_frame
from zoo.training import acting
from zoo.training.policy import Policy


class EpisodeActor:
    """Made by `agent.actor()`. Call it on each observation, and `reset` it between episodes.

    It keeps the recurrent state and the frame stack, and uses the agent's current weights.
    """

    def __init__(
        self, policy: Policy, deterministic: Any, rng: np.random.Generator, n_envs: int | None
    ) -> None:
        acting.check_deterministic(deterministic)
        self._policy, self._deterministic, self._rng = policy, deterministic, rng
        self._n_envs, self._depth = n_envs, policy.algorithm.options.frame_stack
        # true where the next observation starts an episode
        self._starts = np.ones(n_envs or 1, bool)
        self._state = policy.algorithm.first_state(n_envs or 1)
        self._stacks: Arrays = {}
        self._seen: Arrays = {}  # the network's inputs at the latest step

    def reset(self, where: Any = None) -> None:
        """Mark the next observation as the first of an episode.

        With `n_envs`, `where` may have a flag for each environment. Gymnasium's vector environments
        reset one step after an episode ends, so with those pass the previous step's flags.
        """
        flags = np.ones_like(self._starts) if where is None else np.atleast_1d(where)
        if flags.shape != self._starts.shape or flags.dtype != bool:
            raise OptionError(
                f"reset takes nothing, or True or False for each of {len(self._starts)} "
                f"environments. It was given {where!r}."
            )
        self._starts = self._starts | flags

    def __call__(self, obs: Any, action_mask: Any = None) -> Any:
        """The action for this step. With `frame_stack`, pass the newest frame alone."""
        policy, stacks = self._policy, {}
        if self._depth > 1:
            stacks = self._stacked(obs)
            leaves = (x if self._n_envs else x[0] for x in stacks.values())
            obs = tree.assemble(policy.observations.space, leaves)
        encoded, batched = policy.from_user(obs, action_mask)
        count = len(next(iter(encoded.values()))) if batched else None
        if count != self._n_envs:
            raise SpaceError(
                f"This actor takes {_described(self._n_envs)}, and was given {_described(count)}. "
                f"For that, make one with agent.actor({f'n_envs={count}' if batched else ''})."
            )
        acting.check_has_mask(policy, action_mask)
        state = {key: np.where(self._starts[:, None], 0, x) for key, x in self._state.items()}
        act = acting.policy_actor(policy, self._deterministic, self._rng)
        action, self._state = act(encoded, state)
        self._seen, self._stacks = encoded | state, stacks
        self._starts = np.zeros_like(self._starts)
        return policy.actions.batched(action) if batched else policy.actions.for_each(action)[0]

    def value(self) -> Any:
        """`agent.value` of the latest observation, with its recurrent state and frame stack."""
        values = self._policy.value(self._latest())
        return values if self._n_envs else float(values[0])

    def outputs(self) -> dict[str, Any]:
        """`agent.outputs` of the latest observation, with its recurrent state and frame stack."""
        return acting.interpreted(self._policy, self._latest(), batched=bool(self._n_envs))

    def _latest(self) -> Arrays:
        if not self._seen:
            raise OptionError("This actor has taken no step yet. Call it on an observation first.")
        return self._seen

    def _stacked(self, obs: Any) -> Arrays:
        """[B, frames, ...] for each leaf, oldest first."""
        codec, stacks = self._policy.observations, {}
        parts = [(codec.fields[key][0][1:], codec.fields[key][1]) for key in codec.leaves]
        padding = padding_frame(self._policy.algorithm.options.frame_padding, parts)
        for index, key in enumerate(codec.leaves):
            newest = self._frames(obs, key)[:, None]
            dtype = np.result_type(newest, codec.fields[key][1])
            stack = stacks[key] = newest.astype(dtype).repeat(self._depth, axis=1)
            if padding is not None:
                stack[:, :-1] = padding[index]
            if self._stacks:
                going_on = ~self._starts
                stack[going_on, :-1] = self._stacks[key][going_on, 1:]
        return stacks

    def _frames(self, obs: Any, key: str) -> Array:
        codec = self._policy.observations
        path, shape = codec.leaves[key][0], codec.fields[key][0][1:]
        wanted = (self._n_envs, *shape) if self._n_envs else shape
        frames = np.asarray(tree.descend(obs, path, "observation"))
        if frames.shape != wanted:
            raise SpaceError(
                f"The actor stacks frames itself, so {tree.label('observation', path)} must have "
                f"shape {wanted}, not {frames.shape}. Pass the newest frame alone; for several "
                "environments, make the actor with n_envs."
            )
        if frames.dtype.kind not in "biuf":
            raise SpaceError(f"The observation holds {frames.dtype} values. Pass numbers.")
        return frames.reshape(-1, *shape)


def _described(count: int | None) -> str:
    return "one observation" if count is None else f"a batch of {count}"
