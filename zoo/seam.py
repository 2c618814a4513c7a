"""The interface between the common layer and a backend. Only dicts of NumPy arrays cross it.

Keys of a batch, where the leading axes depend on the call:

    obs.vector [D], obs.image0 [H, W, C] uint8, obs.mask [sum(branches)] bool   and likewise next.*
    discrete [len(branches)] int64, continuous [continuous]                     the action
    off-policy   reward, discount, weight; TD3 adds noise, Branching DQN adds copy_target
    on-policy    reward, terminated, ended, next_index, tail.* (see `zoo.specs.returns.estimate`);
                 PPO adds log_prob and order [n_epochs, T * N]
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Rates = dict[str, float]  # scheduled values: learning rates, PPO's clip range
State = dict[str, Any]  # nested JSON values and arrays, as a checkpoint holds them
SMALL_SIDE = 25  # up to this height and width, a uint8 array may be a grid of category codes
OptionsT = TypeVar("OptionsT", covariant=True)


@dataclass(frozen=True)
class Image:
    """One image or grid, as uint8 with channels last, and the convolutions that fit it."""

    shape: tuple[int, int, int]
    convs: tuple[tuple[int, int, int], ...]  # filters, kernel, stride; no padding
    features: int
    divisor: float = 255.0  # the input is divided by this; 1 for a grid of booleans or codes

    @property
    def is_small_grid(self) -> bool:
        return self.divisor == 1 and max(self.shape[:2]) <= SMALL_SIDE

    @property
    def channels(self) -> list[int]:
        """The input channels of each convolution."""
        return [self.shape[2], *(filters for filters, _, _ in self.convs[:-1])]

    @property
    def flat_size(self) -> int:
        """The size of the last convolution's flattened output."""
        height, width, _ = self.shape
        for _, kernel, stride in self.convs:
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        return height * width * self.convs[-1][0]


@dataclass(frozen=True)
class Part:
    """Where one leaf of the observation space lies in an encoded observation."""

    source: str  # "vector", or "image0" and so on
    start: int  # its first column in the vector
    shape: tuple[int, ...]
    divisor: float = 1.0


@dataclass(frozen=True, eq=False)
class Blueprint:
    """What a backend needs to build the user's encoder and to prepare its inputs."""

    kind: type
    kwargs: dict[str, Any]
    space: Any  # with images in that backend's layout
    parts: tuple[Part, ...]
    assemble: Callable[[Iterator[Any]], Any]  # nests one value per part to match the space
    example: Arrays  # a few encoded observations
    dtype: str
    seed: int

    def seeded_space(self, seed: int) -> Any:
        """A seeded copy of the space, since a constructor may call `observation_space.sample()`."""
        space = copy.deepcopy(self.space)
        space.seed(seed)
        return space


@dataclass(frozen=True)
class OwnWeight:
    shape: tuple[int, ...]  # in the canonical layout
    dtype: str | None  # None for a float, which has the run's precision
    trained: bool
    in_norm: bool


@dataclass(frozen=True)
class LayerCall:
    """One recorded call of a layer in the user's encoder: its first input and first output."""

    path: str
    kind: str
    given: Array | None
    result: Array | None
    dropout: float = 0.0


class EncoderRunner(Protocol):
    """The user's encoder in its backend, as a function of weights and encoded observations."""

    blueprint: Blueprint

    def describe(self) -> "OwnEncoder":
        """Run the encoder in training and evaluation mode. Raises if it cannot be trained."""

    def first_weights(self, seed: int) -> Arrays:
        """The initial weights of a new instance."""

    def features(self, weights: Arrays, obs: Arrays) -> Array:
        """[B, features], in evaluation mode."""

    def release(self) -> None:
        """Free the encoder instance, which a spec's cache of networks would keep alive."""

    def onnx(self, weights: Arrays, opset: int) -> Any:
        """`features` as a float32 ModelProto, whose inputs are named as the observation's keys."""


@dataclass(frozen=True, eq=False)
class OwnEncoder:
    """The user's encoder, and the properties found by running it once."""

    blueprint: Blueprint
    runner: EncoderRunner
    features: int
    weights: dict[str, OwnWeight]  # in the order of use
    has_modes: bool  # whether training and evaluation modes differ, as with batch norm or dropout
    draws: bool  # whether it uses random numbers in training
    # false if compiling would change its random numbers or skip a Python side effect
    compilable: bool

    def __deepcopy__(self, memo: Any) -> "OwnEncoder":
        return self


@dataclass(frozen=True)
class Shapes:
    """All that a network needs to know about an environment's spaces."""

    vector: int = 0
    images: tuple[Image, ...] = ()
    branches: tuple[int, ...] = ()  # choices in each discrete action dimension
    continuous: int = 0
    masked: bool = False
    own: OwnEncoder | None = None  # the user's encoder, which replaces the built-in one

    @property
    def pixels(self) -> bool:
        """Whether there is an image that costs far more to process than a vector does."""
        return not all(image.is_small_grid for image in self.images)

    @property
    def features(self) -> int:
        """Width of the encoder's output."""
        if self.own:
            return self.own.features
        return self.vector + sum(image.features for image in self.images)


@dataclass(frozen=True, eq=False)  # hashed by identity, so that a spec can cache its networks
class Setup(Generic[OptionsT]):
    """What defines a learner, in the spec and in either backend."""

    options: OptionsT
    shapes: Shapes


class Learner(Protocol):
    """One algorithm in one framework. Only a user's own encoder draws random numbers in it."""

    model: Any  # the nn.Module or keras.Model
    compiled: bool  # reset to false if a compiled step fails and the uncompiled one takes over
    threads: int  # the number actually in use; 0 means one per core

    def infer(self, obs: Arrays) -> Arrays:
        """The outputs needed to act: logits, mean and std; or mean; or q."""

    def value(self, obs: Arrays) -> Array:
        """State values [B], in the units of the training reward."""

    def estimate(self, rollout: Arrays) -> Arrays:
        """On-policy only: value, advantage and return, each [T * N]."""

    def gradients(self, batch: Arrays, rates: Rates) -> Arrays:
        """One minibatch's losses, and unclipped gradients as grad.<weight>. Changes nothing."""

    def step(self, batch: Arrays, rates: Rates) -> Arrays:
        """One gradient step on one minibatch. Returns its metrics."""

    def update(self, batch: Arrays, rates: Rates, returning: Sequence[str] = ()) -> Arrays:
        """Take all the gradient steps for a [T, N] rollout or [G, B] replay batches.

        Returns the steps' mean metrics and, off-policy, td_error [G, B]. The result also has a
        `snapshot` of the weights named in `returning`, which saves a second call.
        """

    def snapshot(self, names: Sequence[str]) -> Arrays:
        """The named weights. They may be views, so they are valid only until the state changes."""

    def export_state(self) -> Arrays:
        """A copy of weights, statistics, target.* and adam.*, in the canonical layout."""

    def import_state(self, state: Arrays) -> None:
        """The reverse of `export_state`."""

    def worth_compiling(self, gradient_steps: float, batch_size: int = 1) -> bool:
        """Whether compiling saves time over this many gradient steps at this minibatch size."""

    def compile(self) -> bool:
        """Compile the training step (Inductor or XLA). Returns whether that is possible here."""

    def active(self) -> AbstractContextManager[Any]:
        """A context that applies process-wide settings, such as threads, and restores them on exit.

        Every method enters it itself. Entering it once around many calls avoids that per-call cost.
        """


def part(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The entries under `prefix.`, with the prefix removed."""
    start = prefix + "."
    return {key[len(start) :]: value for key, value in arrays.items() if key.startswith(start)}


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `part`."""
    return {f"{prefix}.{key}": value for key, value in arrays.items()}
