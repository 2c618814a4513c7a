"""Whole episodes on an environment of their own. Nothing here touches training."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from zoo.envs.making import Env
from zoo.envs.pools import LocalPool
from zoo.envs.reader import Reader
from zoo.errors import ZooError, ZooWarning
from zoo.seam import Array, Arrays


@dataclass(frozen=True)
class Evaluation:
    returns: Array  # raw: no clipping, shift or scale
    lengths: Array
    capped: int = 0  # episodes stopped at the cap

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())


@contextmanager
def global_random_state_kept() -> Iterator[None]:
    """Some environments draw from these, and training's copies must not notice."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def play(
    env: Env,
    reader: Reader,
    act: Callable[[Arrays], Arrays],
    seeds: list[int],
    cap: int,
    watch: Callable[[Env], None] | None = None,
) -> Evaluation:
    """One episode for each seed, of at most `cap` steps. `watch` sees every state."""
    pool = LocalPool(lambda: env, 1, reader)
    returns, lengths, capped = np.zeros(len(seeds)), np.zeros(len(seeds), np.int64), 0
    for episode, seed in enumerate(seeds):
        total, length, ended = 0.0, 0, False
        try:
            obs = pool.reset(0, seed)
            while True:
                if watch:
                    watch(env)
                if ended or length == cap:
                    break
                obs, reward, terminated, truncated = pool.step(act(obs))
                total, length, ended = total + reward[0], length + 1, terminated[0] or truncated[0]
        except ZooError as error:
            raise type(error)(
                f"Evaluation episode {episode + 1}, step {length + 1}: {error}"
            ) from error
        returns[episode], lengths[episode], capped = total, length, capped + (not ended)
    if capped:
        warnings.warn(
            f"{capped} of {len(seeds)} evaluation episodes had not ended after {cap:,} steps and "
            "were stopped there. Set eval_max_steps to change the cap.",
            ZooWarning,
            stacklevel=3,
        )
    return Evaluation(returns, lengths, capped)
