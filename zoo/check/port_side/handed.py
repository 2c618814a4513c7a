"""The setup and the batches that an adapter is handed."""

from __future__ import annotations

from typing import Any

import numpy as np


class Fields:
    """Named values, as attributes or items. The names that the adapter reads are noted."""

    def __init__(self, values: dict[str, Any], read: set[str]) -> None:
        self._values, self._read = values, read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values:
            kind = type(self).__name__.lower()
            raise AttributeError(f"The {kind} has no {name!r}. It has {', '.join(self._values)}.")
        self._read.add(name)
        return self._values[name]

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._values})"


class Batch(Fields):
    """Raw transitions. Each is a copy, so the port may write to it."""

    def __init__(self, values: dict[str, np.ndarray], read: set[str]) -> None:
        super().__init__({key: array.copy() for key, array in values.items()}, read)


class Setup(Fields):
    """The sizes and settings to build the port with. Only the two spaces need Gymnasium."""

    def keys(self) -> list[str]:
        """For `dict(setup)` and `**setup`, which read every setting."""
        return list(self._values)

    @property
    def observation_space(self) -> Any:
        from gymnasium import spaces

        return spaces.Box(-np.inf, np.inf, (self.obs_size,))

    @property
    def action_space(self) -> Any:
        from gymnasium import spaces

        if self.algorithm == "bdq":
            return spaces.MultiDiscrete(self.branches)
        if self.discrete:
            return spaces.Discrete(self.action_size)
        return spaces.Box(-1.0, 1.0, (self.action_size,))
