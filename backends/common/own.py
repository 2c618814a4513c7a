"""Checks and inspects a user-defined encoder before training, for both backends."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from backends.common.process import generators_kept
from zoo.errors import OptionError, ZooError, describe
from zoo.seam import Array, Arrays, Blueprint, LayerCall, OwnEncoder, OwnWeight

# How much a row's features may change with the rest of the batch, relative to the largest feature.
# A row alone goes through other kernels, which round differently, so its limit is far wider.
WITH_OTHER_ROWS, WHEN_ALONE = 1e-4, 0.1


def step_seed(blueprint: Blueprint, counts: Iterable[Any]) -> int:
    """An update's seed, from the run's seed and Adam's step counts, so no RNG state is saved."""
    return int(
        np.random.SeedSequence([blueprint.seed, *map(int, counts)]).generate_state(1)[0] >> 1
    )


@contextmanager
def host_seeded(seed: int) -> Iterator[None]:
    with generators_kept():
        random.seed(seed)
        np.random.seed(seed)
        yield


def _host_state() -> tuple[Any, ...]:
    state: Any = np.random.get_state(legacy=False)
    return random.getstate(), repr(state), state["state"].get("pos")


class Runner(ABC):
    """An instance of the user's encoder, separate from any learner's (`zoo.seam.EncoderRunner`)."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.name = blueprint, blueprint.kind.__name__
        self.release()

    def release(self) -> None:
        vars(self).pop("harness", None)
        self._loaded: Arrays = {}

    @cached_property
    def harness(self) -> Any:
        with self.blamed("when it was built and first called"):
            return self.build(self.blueprint.seed)

    @abstractmethod
    def build(self, seed: int) -> Any:
        """Build a harness: it has `tensors` by name and the name sets `trained` and `in_norms`."""

    @abstractmethod
    def read(self, harness: Any) -> Arrays: ...

    @abstractmethod
    def write(self, weights: Arrays) -> None: ...

    @abstractmethod
    def call(self, obs: Arrays, training: bool = False, seed: int | None = None) -> Array:
        """The encoder's features. A seed is applied to every random generator that it may use."""

    @abstractmethod
    def layer_calls(self, obs: Arrays) -> list[LayerCall]: ...

    @abstractmethod
    def gradients(self, obs: Arrays, direction: Array) -> Arrays: ...

    @abstractmethod
    def onnx(self, weights: Arrays, opset: int) -> Any: ...

    @abstractmethod
    def examine(self, obs: Arrays) -> tuple[bool, bool]:
        """Return (whether training mode uses the framework's RNG, whether it can be compiled)."""

    @contextmanager
    def blamed(self, when: str) -> Iterator[None]:
        try:
            yield
        except ZooError:
            raise
        except Exception as error:
            raise OptionError(
                f"The encoder {self.name} raised {describe(error)} {when}. It is built as "
                f"{self.name}(observation_space, **encoder_kwargs), and given float batches for "
                f"the space {self.blueprint.space}."
            ) from error

    def first_weights(self, seed: int) -> Arrays:
        return self.read(self.build(seed))

    def load(self, weights: Arrays) -> None:
        """Write the weights, skipping read-only arrays already loaded: they cannot have changed."""
        new = {
            k: x for k, x in weights.items() if x.flags.writeable or x is not self._loaded.get(k)
        }
        self.write(new)
        self._loaded = weights

    def features(self, weights: Arrays, obs: Arrays) -> Array:
        self.load(weights)
        return self.call(obs)

    def describe(self) -> OwnEncoder:
        obs, harness = self.blueprint.example, self.harness
        first = self.read(harness)
        other = self.build(self.blueprint.seed).tensors
        if shared := [name for name, x in harness.tensors.items() if x is other.get(name)]:
            raise OptionError(
                f"All instances of {self.name} share one {shared[0]}, so a target "
                "network could not have its own. Build or copy that layer in the constructor."
            )
        with self.blamed("in evaluation mode"):
            acting = self._features_of(obs, first)
            if not np.array_equal(acting, self._features_of(obs, first, seed=1)):
                raise OptionError(
                    f"The encoder {self.name} is random in evaluation mode, so `predict` could not "
                    "be repeated. Use random numbers only in training mode."
                )
            self._refuse_mixed_rows(obs, first, acting)
            order = [call.path for call in self.layer_calls(obs)]
        with self.blamed("in training mode"), host_seeded(0):
            before = _host_state()
            draws, compilable = self.examine(obs)
            draws_in_python = _host_state() != before
            self.write(first)
            learning = self._features_of(obs, first, acting.shape[1], training=True)
            moved = any(x.tobytes() != first[k].tobytes() for k, x in self.read(harness).items())
        self.write(first)
        draws |= draws_in_python
        return OwnEncoder(
            self.blueprint,
            self,
            acting.shape[1],
            self._weights(first, order),
            has_modes=draws or moved or not np.allclose(acting, learning, 1e-4, 1e-5),
            draws=draws,
            compilable=compilable and not draws_in_python,
        )

    def _refuse_mixed_rows(self, obs: Arrays, weights: Arrays, usual: Array) -> None:
        """Try one row alone, then each half of the batch with the other half replaced."""
        front, back = np.array_split(np.arange(len(usual)), 2)
        for rows, limit in (
            (front[:1], WHEN_ALONE),
            (np.tile(front, 2), WITH_OTHER_ROWS),
            (np.tile(back, 2), WITH_OTHER_ROWS),
        ):
            some = {key: x[rows] for key, x in obs.items()}
            features = self._features_of(some, weights, usual.shape[1])
            if np.abs(features - usual[rows]).max() > limit * max(np.abs(usual).max(), 1e-2):
                raise OptionError(
                    f"The encoder {self.name} mixes the rows of a batch in evaluation mode, so an "
                    "action would depend on other observations. Axis 0 is the batch: look for a "
                    "softmax, mean or reshape over it, or a layer that lacks batch_first=True."
                )

    def _features_of(
        self, obs: Arrays, weights: Arrays, width: int = 0, training: bool = False, seed: int = 0
    ) -> Array:
        self.write(weights)
        features, rows = self.call(obs, training, seed), len(next(iter(obs.values())))
        if (
            features.ndim != 2
            or not features.size
            or features.shape != (rows, width or features.shape[1])
        ):
            raise OptionError(
                f"The encoder {self.name} returned the shape {features.shape} for a batch of "
                f"{rows}. It must return [batch, features], here ({rows}, {width or 'features'})."
            )
        if not np.isfinite(features).all():
            raise OptionError(
                f"The encoder {self.name} returned NaN or infinity for a batch drawn from "
                f"{self.blueprint.space}. If it needs unscaled values, set normalize_obs to false."
            )
        return features

    def _weights(self, first: Arrays, order: list[str]) -> dict[str, OwnWeight]:
        """Sorted by order of use, so two classes match even if they declare layers differently."""

        def place(name: str) -> int:
            used = (i for i, path in enumerate(order) if name.startswith(f"{path}."))
            return next(used, len(order))

        harness = self.harness
        return {
            name: OwnWeight(
                first[name].shape,
                None if first[name].dtype.kind == "f" else str(first[name].dtype),
                name in harness.trained,
                name in harness.in_norms,
            )
            for name in sorted(first, key=place)
        }


def not_a_tensor(blueprint: Blueprint, result: Any) -> OptionError:
    return OptionError(
        f"The encoder {blueprint.kind.__name__} returned a {type(result).__name__}. It must return "
        "one tensor of shape [batch, features]."
    )
