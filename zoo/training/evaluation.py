"""Whole episodes of a fixed policy. Nothing here leaves a mark on training."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from zoo.envs.making import Env
from zoo.envs.pools import LocalPool, Pool
from zoo.envs.randomness import PrivateGlobals, spare_normal_kept
from zoo.envs.source import EnvLike
from zoo.errors import ZooError, ZooWarning
from zoo.seam import Array, Arrays
from zoo.training.acting import Actor
from zoo.training.session import Session

Watcher = Callable[[Env], None]
MOST_IDLE_STEPS = 200  # of an Atari game with no reward and no FIRE, before FIRE is pressed


@dataclass(frozen=True)
class Evaluation:
    returns: Array  # true ones: no clipping, shift, scale or normalisation
    lengths: Array
    capped: int = 0  # episodes stopped at the cap

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())


@dataclass
class Player:
    pool: Pool
    encode: Callable[[Arrays], Arrays]
    actor: Actor
    cap: int
    fire_actions: Sequence[int]
    watchers: Sequence[Watcher]
    length: int = 0  # of the episode in progress

    def play(self, seed: int) -> tuple[float, int, bool]:
        """One episode's return and length, and whether it was stopped at the cap."""
        pool, total, idle, self.length = self.pool, 0.0, 0, 0
        obs, state = pool.reset(0, seed), Arrays()
        self._show()
        while self.length < self.cap:
            action, state = self.actor(self.encode(obs), state)
            if self.fire_actions:  # games such as Breakout wait for FIRE after each lost life
                if idle >= MOST_IDLE_STEPS:
                    action = {"discrete": np.array([self.fire_actions[:1]])}
                idle = 0 if action["discrete"][0, 0] in self.fire_actions else idle + 1
            obs, reward, terminated, truncated, reports = pool.step(action)
            total, self.length = total + reward[0], self.length + 1
            idle = 0 if reward[0] else idle
            self._show()
            if terminated[0] or truncated[0]:
                report = reports.get(0, (total, 0))
                if report != "unsure":
                    return report[0], report[1] or self.length, False
                obs = pool.reset(0, None)
                if not pool.call(0, "went_on"):
                    return total, self.length, False
        return pool.call(0, "unscaled", total), self.length, True

    def _show(self) -> None:
        for watcher in self.watchers:
            assert isinstance(self.pool, LocalPool)
            watcher(self.pool.envs[0].env)


def evaluate(
    run: Session,
    actor: Actor,
    seeds: Sequence[int],
    env: EnvLike | None = None,
    cap: int | None = None,
    watchers: Sequence[Watcher] = (),
    drawn: bool = False,
) -> Evaluation:
    """One episode for each seed. `watchers` see every state; a `drawn` one renders to arrays."""
    policy, results = run.policy, []
    with ExitStack() as stack:
        stack.enter_context(spare_normal_kept())
        stack.enter_context(PrivateGlobals(seeds[0], numpy=False))
        state = run.environment_state()
        pool, facts = stack.enter_context(
            run.envs.for_evaluation(env, policy.checker, state, bool(watchers), drawn)
        )
        cap = cap or run.plan.options.eval_max_steps or facts.episode_cap
        player = Player(pool, policy.encode, actor, cap, facts.fire_actions, watchers)
        for number, seed in enumerate(seeds, 1):
            try:
                results.append(player.play(seed))
            except ZooError as error:
                where = f"Evaluation episode {number}, step {player.length + 1}"
                raise type(error)(f"{where}: {error}") from error
    returns, lengths, capped = zip(*results, strict=True)
    if any(capped):
        warnings.warn(
            f"{sum(capped)} of {len(seeds)} evaluation episodes had not ended after {cap:,} steps "
            "and were stopped there. Set eval_max_steps to change the cap.",
            ZooWarning,
            stacklevel=3,
        )
    return Evaluation(np.array(returns, float), np.array(lengths, np.int64), sum(capped))
