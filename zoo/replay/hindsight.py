"""Hindsight replay (Andrychowicz et al. 2017), with goals from later in the same episode.

Transitions are stored unchanged, and relabelled when they are sampled. The oldest rows are evicted
first, so the rest of a stored row's episode is always still in the buffer.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from zoo.errors import EnvError, ZooWarning
from zoo.replay.buffer import Replay
from zoo.replay.ring import Fields
from zoo.seam import Array, Arrays, State
from zoo.settings.options import OffPolicyOptions

RELABELLED = 0.8  # the fraction of sampled rows that get a new goal
CHECKED = 16  # rows per sample on which compute_reward is checked against the stored reward
MOST_UNPAID = 50  # warn after this many steps reach their new goal without any reward changing

# (achieved goals, desired goals, infos) -> rewards, and terminations if the environment can tell
Judge = Callable[[Array, Array, Sequence[str]], tuple[Array, Array | None]]


class Hindsight(Replay):
    """`keys` names the achieved goal and the desired goal in a raw observation."""

    def __init__(
        self, options: OffPolicyOptions, obs: Fields, action: Fields, keys: tuple[str, str]
    ) -> None:
        super().__init__(options, obs, action)
        self.achieved, self.desired = keys
        # by slot; interned text, so duplicates are shared
        self.infos = np.empty(self.capacity, object)
        self.ends = np.zeros(self.capacity, np.int64)  # by slot; the last row of its episode
        self.starts = np.arange(self.width)  # the first row of each episode in progress
        self.unpaid: int | None = 0  # see `_check_goal_matters`; None once the check is done

    def note(self, infos: Sequence[str], ended: Sequence[int]) -> None:
        """Record the step's infos and episode ends. Call it after each `add`.

        Terminated rows keep their final observation too, since under a new goal they may bootstrap.
        """
        slots = np.arange(self.count - self.width, self.count) % self.capacity
        self.infos[slots] = [sys.intern(text) for text in infos]
        for index in ended:
            self.cut(index)

    def cut(self, index: int) -> None:
        super().cut(index)
        if self.count:
            self._end_at(self.count - self.width + index)

    def _end_at(self, last: int) -> None:
        index = last % self.width
        first = max(int(self.starts[index]), self.count - len(self))
        self.ends[np.arange(last, first - 1, -self.width) % self.capacity] = last
        self.starts[index] = last + self.width

    def _steps_left(self, rows: Array) -> Array:
        """The stored steps from each row to its episode's end, itself included."""
        in_progress = rows >= self.starts[rows % self.width]
        ends = np.where(in_progress, self.count - 1, self.ends[rows % self.capacity])
        return (ends - rows) // self.width + 1

    def _newest_frame(self, goals: Array) -> Array:
        return goals[:, -1] if self.options.frame_stack > 1 else goals

    def _reached(self, rows: Array) -> Array:
        """The goal that each row's step achieved."""
        return self._newest_frame(self.next_observations(rows)[self.achieved])

    def as_if_achieved(self, raw: Arrays) -> Arrays:
        """The observations with the desired goal replaced by the achieved goal."""
        return raw | {self.desired: raw[self.achieved].astype(raw[self.desired].dtype)}

    def relabelled(
        self, rows: Array, rng: np.random.Generator, judge: Judge
    ) -> tuple[Arrays, Arrays]:
        """Like `gathered`, but most rows get a goal achieved then or later in their episode."""
        batch, both = self.gathered(rows)
        chosen = (rng.random(len(rows)) < RELABELLED).nonzero()[0]
        if not len(chosen):
            return batch, both
        first, dtype = rows[chosen], both[self.desired].dtype
        left = self._steps_left(first)
        goal = self._reached(first + self.width * rng.integers(left)).astype(dtype)

        ahead = np.arange(self.options.n_steps)
        stored = ahead < left[:, None]  # [rows, n]
        window = (first[:, None] + self.width * ahead)[stored]
        reward, terminated = np.zeros(stored.shape), np.zeros(stored.shape, bool)
        goals = goal.repeat(stored.sum(axis=1), axis=0)
        reward[stored], terminated[stored] = self._outcomes(window, goals, rows[:CHECKED], judge)

        taken = stored & (terminated.cumsum(axis=1) == terminated)  # up to the first termination
        steps, gamma = taken.sum(axis=1), self.options.gamma
        batch["reward"][chosen] = (taken * reward * gamma**ahead).sum(axis=1)
        batch["discount"][chosen] = gamma**steps * ~terminated.any(axis=1)
        next_obs = self.next_observations(first + self.width * (steps - 1))
        for key, x in next_obs.items():
            both[key][len(rows) + chosen] = x
        self._set_goals(both, np.concatenate([chosen, len(rows) + chosen]), np.r_[goal, goal])
        return batch, both

    def _set_goals(self, obs: Arrays, where: Array, goals: Array) -> None:
        """Set the desired goal in every frame of a stack, except constant padding frames."""
        frames, desired = self.observations, obs[self.desired]
        stacks = desired[where]
        stacks[:] = goals[:, None] if frames.stacked else goals
        if frames.padding:
            pads = np.ones(stacks.shape[:2], bool)
            pads[:, -1] = False
            for key, frame in zip(frames.stacked, frames.padding, strict=True):
                pads &= (obs[key][where] == frame).reshape(*pads.shape, -1).all(axis=2)
            stacks[pads] = desired[where][pads]
        desired[where] = stacks

    def _outcomes(
        self, rows: Array, goals: Array, checked: Array, judge: Judge
    ) -> tuple[Array, Array]:
        """Each step's reward and termination under its new goal.

        The `checked` steps and the terminated steps are also evaluated under their original goal.
        A termination that the original goal does not explain, such as a fall, holds for any goal.
        """
        stored = self.steps.get(rows)
        terminated = stored["terminated"]
        own = np.concatenate([checked, rows[terminated]])
        own_goals = self._newest_frame(self.observations.get(own)[self.desired])
        every = np.concatenate([rows, own])
        reached = self._reached(every)
        reward, ends = judge(
            reached,
            np.concatenate([goals, own_goals]),
            self.infos[every % self.capacity].tolist(),
        )
        new, again = len(rows), len(rows) + len(checked)
        _check_rewards(reward[new:again], self.steps.get(checked)["reward"])
        if self.unpaid is not None:
            self._check_goal_matters(reached[:new] == goals, reward[:new], stored["reward"])
        if ends is None:
            return reward[:new], terminated
        regardless = terminated.copy()
        regardless[terminated] = ~ends[again:]
        return reward[:new], ends[:new] | regardless

    def _check_goal_matters(self, at_goal: Array, reward: Array, earned: Array) -> None:
        """Warn if relabelling never changes a reward.

        A compute_reward that reads the environment's own goal would still pass `_check_rewards`.
        """
        assert self.unpaid is not None
        self.unpaid += int(at_goal.reshape(len(reward), -1).all(axis=1).sum())
        if not np.allclose(reward, earned):
            self.unpaid = None
        elif self.unpaid >= MOST_UNPAID:
            self.unpaid = None
            warnings.warn(
                "No new goal has changed a reward, even where the step achieved it, so hindsight "
                "teaches nothing. compute_reward must use its desired_goal argument, and not the "
                "environment's own goal or info['is_success'].",
                ZooWarning,
                stacklevel=2,
            )

    def shards(self) -> Iterator[Arrays]:
        start = self.count - len(self)
        for shard in super().shards():
            rows = start + np.arange(len(shard["reward"]))
            start += len(rows)
            lines = "\n".join(self.infos[rows % self.capacity]).encode()
            yield shard | {"infos": np.frombuffer(lines, np.uint8)}

    def restore(self, state: State, shards: Iterator[Arrays]) -> None:
        infos: list[str] = []

        def read(shard: Arrays) -> Arrays:
            infos.extend(map(sys.intern, shard["infos"].tobytes().decode().split("\n")))
            return shard

        super().restore(state, map(read, shards))
        slots = np.arange(self.count - len(self), self.count) % self.capacity
        self.infos[slots] = infos
        for last in sorted(self.last_obs):
            self._end_at(last)


def _check_rewards(computed: Array, stored: Array) -> None:
    """Tolerate some mismatches: observations are rounded, and a goal may lie on a threshold."""
    wrong = ~np.isclose(computed, stored, rtol=1e-3, atol=1e-4 * np.abs(stored).max())
    if wrong.sum() > max(len(wrong) / 2, 1):
        raise EnvError(
            f"compute_reward gives {computed[wrong][0]:.4g} for a step that earned "
            f"{stored[wrong][0]:.4g}, so hindsight would learn from false rewards. Make it agree "
            "with step, and with any wrapper that changes rewards or goals, or set her to false."
        )
