"""The sources of randomness that `reset(seed=...)` leaves unseeded in most environments."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from zoo.envs.anatomy import layers, user_objects
from zoo.envs.making import Env
from zoo.seam import State

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class PrivateGlobals:
    """Inside `with`, `np.random` and `random` draw from private streams.

    Swapping NumPy's generator is nearly free, but copying the state of `random` costs more than
    a cheap environment's step, so each is optional.
    """

    def __init__(self, seed: int, numpy: bool = True, python: bool = True) -> None:
        self.numpy: Any = np.random.MT19937(seed) if numpy else None
        self.python = random.Random(seed).getstate() if python else None

    def swap(self) -> None:
        if self.numpy is not None:
            ours, self.numpy = self.numpy, np.random.get_bit_generator()  # type: ignore[attr-defined]
            np.random.set_bit_generator(ours)  # type: ignore[attr-defined]
        if self.python is not None:
            state, self.python = self.python, random.getstate()
            random.setstate(state)

    __enter__ = swap

    def __exit__(self, *error: object) -> None:
        self.swap()

    def reseed(self, seed: int) -> None:
        """Call it inside `with`."""
        if self.numpy is not None:
            np.random.seed(seed % 2**32)
        if self.python is not None:
            random.seed(seed)


@contextmanager
def spare_normal_kept() -> Iterator[None]:
    """Preserve the Gaussian value that `np.random` caches, which swapping generators drops."""
    before: Any = np.random.get_state(legacy=False)
    try:
        yield
    finally:
        if before["has_gauss"]:
            now: Any = np.random.get_state(legacy=False)
            if data_equivalence(now["state"], before["state"], exact=True):
                np.random.set_state(before)


def own_generators(env: Env) -> dict[str, Any]:
    """The generators that the user's objects hold as attributes, other than Gymnasium's."""
    return {
        f"{type(layer).__name__}.{name}": value
        for layer in user_objects(env)
        for name, value in vars(layer).items()
        if isinstance(value, GENERATORS)
        and name != "_np_random"
        and not isinstance(value, random.SystemRandom)
    }


def own_spaces(env: Env) -> list[gym.Space[Any]]:
    """Spaces are generators too: an environment may draw its goals or its noise from one."""
    held = (value for layer in layers(env) for value in vars(layer).values())
    return [value for value in held if isinstance(value, gym.Space)]


def unshare_spaces(env: Env) -> None:
    """A space that is declared on the class would be one generator for all the copies."""
    inner = env.unwrapped
    for name in dir(type(inner)):
        if isinstance(getattr(type(inner), name, None), gym.Space) and name not in vars(inner):
            setattr(inner, name, copy.deepcopy(getattr(inner, name)))


def seed_generator(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed % 2**32)


def generator_state(generator: Any) -> State:
    if isinstance(generator, np.random.Generator):
        return dict(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return dict(generator.get_state(legacy=False))
    version, words, spare = generator.getstate()
    return {"version": version, "words": np.array(words), "spare": spare}


def restore_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate((state["version"], tuple(state["words"].tolist()), state["spare"]))
