"""Evaluates a fixed policy on whole episodes, without affecting training."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo.envs.environments import Wanted
from zoo.envs.infos import SUCCESS
from zoo.envs.making import Env
from zoo.envs.pools import LocalPool, Pool
from zoo.envs.randomness import PrivateGlobals, spare_normal_kept
from zoo.envs.source import EnvLike
from zoo.errors import ZooError, ZooWarning
from zoo.seam import Array, Arrays
from zoo.training.acting import Actor
from zoo.training.rowwise import plain, row_wise
from zoo.training.session import Session

Watcher = Callable[[Env], None]
MOST_IDLE_STEPS = 200  # Atari: press FIRE after this many steps with no reward and no FIRE


@dataclass(frozen=True)
class Evaluation:
    returns: Array  # raw returns: no clipping, shift, scale or normalisation
    lengths: Array
    capped: int = 0  # the number of episodes cut off at the step limit
    # Each episode's last value of every number in `info`; NaN where an episode had none.
    info: dict[str, Array] = field(default_factory=dict)
    reported: tuple[str, ...] = field(default=(), repr=False)  # info keys seen in any episode

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    @property
    def success_rate(self) -> float | None:
        """The share of episodes that ended with a true info["is_success"], if any reported it."""
        flags = self.info.get(SUCCESS)
        if flags is None or np.isnan(flags).all():
            return None
        return float(np.mean(np.nan_to_num(flags) != 0))


@dataclass
class Episode:
    number: int  # in the evaluation, from 1
    row: int  # its environment's index in the pool
    total: float = 0.0
    length: int = 0
    idle: int = 0  # steps with no reward and no FIRE
    capped: bool = False
    info: dict[str, float] = field(default_factory=dict)


@dataclass
class Player:
    pool: Pool
    encode: Callable[[Arrays], Arrays]
    actor: Actor
    cap: int
    fire_actions: Sequence[int]
    watchers: Sequence[Watcher]

    def play(self, seeds: Sequence[int], first: int) -> list[Episode]:
        """Run one episode per seed as a batch. Finished episodes are dropped from the batch."""
        episodes = going = [Episode(first + row, row) for row in range(len(seeds))]
        state, steps = Arrays(), 0
        try:
            pool = self._narrowed(going)
            obs = pool.start(seeds)
            self._show()
            while going and steps < self.cap:
                action, state = self.actor(row_wise(self.encode(obs)), state)
                obs, ended = self._step(pool, going, plain(action), state)
                steps += 1
                if ended:
                    rows = [row for row in range(len(going)) if row not in ended]
                    obs, state = ({k: x[rows] for k, x in each.items()} for each in (obs, state))
                    going = [going[row] for row in rows]
                    pool = self._narrowed(going)
        except ZooError as error:
            episode = episodes[getattr(error, "environment", going[0].row)]
            where = f"Evaluation episode {episode.number}, step {steps + 1}"
            raise type(error)(f"{where}: {error}") from error
        for episode in going:
            episode.total = self.pool.call(episode.row, "unscaled", episode.total)
            episode.info, episode.capped = self.pool.call(episode.row, "last_values"), True
        return episodes

    def _narrowed(self, going: list[Episode]) -> Pool:
        """The pool, restricted to running episodes. Only a LocalPool has several environments."""
        pool = self.pool
        return pool.only([x.row for x in going]) if isinstance(pool, LocalPool) else pool

    def _step(
        self, pool: Pool, going: list[Episode], action: Arrays, state: Arrays
    ) -> tuple[Arrays, list[int]]:
        """The next observations, and the rows whose episodes are over."""
        if self.fire_actions:
            action = self._with_fire(going, action)
        obs, rewards, _, _, endings = pool.step(action)
        for episode, reward in zip(going, rewards.tolist(), strict=True):
            episode.total, episode.length = episode.total + reward, episode.length + 1
            if reward:
                episode.idle = 0
        self._show()
        ended = []
        for row, (report, info) in endings.items():
            episode = going[row]
            if report == "unsure":  # possibly a lost life, and not the end of the game
                for key, first in pool.reset(row, None).items():
                    obs[key][row] = first[0]
                if pool.call(row, "went_on"):
                    for memory in state.values():  # as in training
                        memory[row] = 0
                    continue
            elif report:
                episode.total, episode.length = report[0], report[1] or episode.length
            episode.info = info
            ended.append(row)
        return obs, ended

    def _with_fire(self, going: list[Episode], action: Arrays) -> Arrays:
        """Games such as Breakout wait for FIRE after each lost life."""
        chosen = action["discrete"].copy()
        for row, episode in enumerate(going):
            if episode.idle >= MOST_IDLE_STEPS:
                chosen[row] = self.fire_actions[0]
            episode.idle = 0 if chosen[row, 0] in self.fire_actions else episode.idle + 1
        return {"discrete": chosen}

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
    together: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Run one episode per seed.

    `watchers` are called with the environment after each reset and step, and `drawn` makes it
    render to arrays. `together` allows batching the episodes, which needs an actor that draws no
    random numbers. `env_kwargs` override the run's own, in a fresh copy of the environment.
    """
    policy, episodes = run.policy, list[Episode]()
    at_once = len(seeds) if together and not watchers else 1
    wanted = Wanted(policy.checker, env, env_kwargs, at_once, bool(watchers), drawn)
    with (
        spare_normal_kept(),
        PrivateGlobals(seeds[0], numpy=False),
        run.envs.for_evaluation(wanted, run.environment_state()) as (pool, width, facts),
    ):
        setting = "max_steps" if cap else "eval_max_steps"
        cap = cap or run.plan.options.eval_max_steps or facts.episode_cap
        player = Player(pool, policy.encode, actor, cap, facts.fire_actions, watchers)
        for start in range(0, len(seeds), width):
            episodes += player.play(seeds[start : start + width], start + 1)
    if capped := sum(x.capped for x in episodes):
        warnings.warn(
            f"{capped} of {len(seeds)} evaluation episodes had not ended after {cap:,} steps "
            f"and were stopped there. Set {setting} to change the cap.",
            ZooWarning,
            stacklevel=3,
        )
    reported = tuple(dict.fromkeys(key for x in episodes for key in x.info))
    names = dict.fromkeys([*run.plan.options.log_info, *reported])
    return Evaluation(
        np.array([x.total for x in episodes], float),
        np.array([x.length for x in episodes], np.int64),
        capped,
        {name: np.array([x.info.get(name, np.nan) for x in episodes]) for name in names},
        reported,
    )
