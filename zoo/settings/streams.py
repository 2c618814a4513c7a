"""Named random streams from one seed: drawing from one never shifts another."""

import numpy as np

from zoo.seam import State


def stream(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))


class Streams(dict[str, np.random.Generator]):
    """The streams of one run, each made when first asked for."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed

    def __missing__(self, name: str) -> np.random.Generator:
        self[name] = stream(self.seed, name)
        return self[name]

    def state(self) -> State:
        return {name: generator.bit_generator.state for name, generator in self.items()}

    def restore(self, state: State) -> None:
        for name, saved in state.items():
            self[name].bit_generator.state = saved
