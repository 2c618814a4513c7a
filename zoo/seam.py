"""The seam between the common layer and a backend: only NumPy dictionaries cross it.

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
Rates = dict[str, float]  # scheduled numbers: learning rates, PPO's clip range
State = dict[str, Any]  # nested JSON values and arrays, as a checkpoint holds them
SMALL_SIDE = 25  # up to this height and width, an array of bytes may well be a grid of codes
OptionsT = TypeVar("OptionsT", covariant=True)


@dataclass(frozen=True)
class Image:
    """One image or grid, as uint8 with channels last, and the convolutions that fit it."""

    shape: tuple[int, int, int]
    convs: tuple[tuple[int, int, int], ...]  # filters, kernel, stride; no padding
    features: int
    divisor: float = 255.0  # of the input; 1 for a grid of booleans or codes

    @property
    def is_small_grid(self) -> bool:
        return self.divisor == 1 and max(self.shape[:2]) <= SMALL_SIDE

    @property
    def channels(self) -> list[int]:
        """Channels going into each convolution."""
        return [self.shape[2], *(filters for filters, _, _ in self.convs[:-1])]

    @property
    def flat_size(self) -> int:
        """Numbers coming out of the last convolution."""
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
    """How a backend builds the user's own encoder, and what it gives it."""

    kind: type
    kwargs: dict[str, Any]
    space: Any  # with images in that backend's layout
    parts: tuple[Part, ...]
    assemble: Callable[[Iterator[Any]], Any]  # nests a value for each part as the space is nested
    example: Arrays  # a few encoded observations
    dtype: str
    seed: int

    def seeded_space(self, seed: int) -> Any:
        """A constructor may well call `observation_space.sample()`."""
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
    """One layer of the user's encoder at work: its first input and its first output."""

    path: str
    kind: str
    given: Array | None
    result: Array | None
    dropout: float = 0.0


class EncoderRunner(Protocol):
    """The user's encoder in its backend, as a function of weights and encoded observations."""

    blueprint: Blueprint

    def describe(self) -> "OwnEncoder":
        """Try it in both modes, and refuse it if it cannot be trained."""

    def first_weights(self, seed: int) -> Arrays:
        """Those of a new instance."""

    def features(self, weights: Arrays, obs: Arrays) -> Array:
        """[B, features], in evaluation mode."""

    def release(self) -> None:
        """Free its instance of the class. A spec's cache of networks outlives any agent."""

    def onnx(self, weights: Arrays, opset: int) -> Any:
        """`features` as a float32 ModelProto, whose inputs are named as the observation's keys."""


@dataclass(frozen=True, eq=False)
class OwnEncoder:
    """The user's own encoder, and what trying it showed."""

    blueprint: Blueprint
    runner: EncoderRunner
    features: int
    weights: dict[str, OwnWeight]  # in the order of use
    has_modes: bool  # whether it works otherwise in training, as batch norm and dropout do
    draws: bool  # whether it uses random numbers in training
    compilable: bool  # false if compiled code would draw other numbers, or skip a change in Python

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
    own: OwnEncoder | None = None  # it takes the place of the built-in encoder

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
    compiled: bool  # false again once a compiled step has failed, and the plain one took over
    threads: int  # that it really has; 0 for one a core

    def infer(self, obs: Arrays) -> Arrays:
        """What acting needs: logits, mean and std; or mean; or q."""

    def value(self, obs: Arrays) -> Array:
        """State values [B], in the units of the training reward."""

    def estimate(self, rollout: Arrays) -> Arrays:
        """On-policy only: value, advantage and return, each [T * N]."""

    def gradients(self, batch: Arrays, rates: Rates) -> Arrays:
        """One minibatch's losses, and unclipped gradients as grad.<weight>. Changes nothing."""

    def step(self, batch: Arrays, rates: Rates) -> Arrays:
        """One gradient step on one minibatch. Returns its metrics."""

    def update(self, batch: Arrays, rates: Rates, returning: Sequence[str] = ()) -> Arrays:
        """All the steps for a [T, N] rollout or [G, B] replay batches.

        Returns the steps' mean metrics and, off-policy, td_error [G, B]. The weights named in
        `returning` come back with them as a `snapshot`, which saves a second trip.
        """

    def snapshot(self, names: Sequence[str]) -> Arrays:
        """Some weights, cheaply: possibly views, so valid only until the state next changes."""

    def export_state(self) -> Arrays:
        """A copy of weights, statistics, target.* and adam.*, in the canonical layout."""

    def import_state(self, state: Arrays) -> None:
        """The reverse of `export_state`."""

    def worth_compiling(self, gradient_steps: float, batch_size: int = 1) -> bool:
        """Whether a run of that many steps, on minibatches of that size, gains by compiling."""

    def compile(self) -> bool:
        """Switch to machine code (Inductor or XLA). Returns whether this machine can."""

    def active(self) -> AbstractContextManager[Any]:
        """Holds the process-wide settings that it needs, such as threads, and then restores them.

        Every method does this for itself. Around many calls, it saves doing so for each.
        """


def part(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The entries under `prefix.`, with the prefix removed."""
    start = prefix + "."
    return {key[len(start) :]: value for key, value in arrays.items() if key.startswith(start)}


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `part`."""
    return {f"{prefix}.{key}": value for key, value in arrays.items()}
