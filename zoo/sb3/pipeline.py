"""What lies between an environment and a model: its VecEnv and the wrappers around that."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from zoo.envs import anatomy, fingerprint
from zoo.envs.spaces import tree
from zoo.errors import OptionError, SpaceError
from zoo.seam import Array
from zoo.settings.options import Options, validate
from zoo.settings.sb3.translation import Translation

PASSIVE = ("VecCheckNan", "VecMonitor", "VecTransposeImage", "VecVideoRecorder")


def is_a(value: Any, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(value).__mro__)


def is_image(leaf: Any) -> bool:
    """Whether Stable-Baselines3 treats this space as an image."""
    is_bytes = isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and len(leaf.shape) == 3
    return is_bytes and not leaf.low.any() and bool((leaf.high == 255).all())


def has_channels_first(leaf: Any) -> bool:
    return is_image(leaf) and np.argmin(leaf.shape) == 0


def entry(value: Any, path: tree.Path) -> Any:
    """The entry for `path`, of a value that is given either once or per key of a Dict."""
    return value.get(path[0]) if path and isinstance(value, Mapping) else value


@dataclass
class Pipeline:
    space: Space[Any] | None = None  # of one frame, under every wrapper
    envs: list[Any] = field(default_factory=list)  # if they are in this process
    stack: Any = None  # VecFrameStack's StackedObservations
    normalizer: Any = None  # VecNormalize
    normalizes_frames: bool = False  # before they are stacked
    transposes_first: bool = False  # before they are stacked or normalised

    @classmethod
    def of(cls, vec_env: Any, translation: Translation) -> "Pipeline":
        found, layer = cls(), vec_env
        while layer is not None:
            name, inner = type(layer).__name__, vars(layer).get("venv")
            found.space = layer.observation_space
            if name == "VecFrameStack" and found.stack is None:
                found.stack = layer.stacked_obs
            elif name == "VecNormalize" and found.normalizer is None:
                found.normalizer, found.normalizes_frames = layer, found.stack is not None
            elif name == "VecTransposeImage" and not layer.skip:
                found.transposes_first = found.stack is not None or found.normalizer is not None
            elif name not in PASSIVE and "venv" in vars(layer):
                translation.lack(name, "a wrapper of the VecEnv that has no equivalent option")
            elif name == "DummyVecEnv":
                found.envs = list(layer.envs)
            layer = inner
        return found

    def statistics(self, path: tree.Path) -> Any:
        """VecNormalize's RunningMeanStd for that part of the observation, if it has one."""
        if self.normalizer is None or not self.normalizer.norm_obs:
            return None
        return entry(self.normalizer.obs_rms, path)

    def padding(self) -> Any:
        """A frame that is standardised and then padded with zeros is padded with the mean."""
        assert self.space is not None
        leaves = tree.leaves(self.space, "observation")
        found = [self.statistics(path) if self.normalizes_frames else None for path, _ in leaves]
        for (path, leaf), moments in zip(leaves, found, strict=True):
            if moments is not None and np.dtype(leaf.dtype).kind != "f":
                raise SpaceError(
                    f"VecFrameStack around VecNormalize pads {tree.label('observation', path)} "
                    f"with its mean, which {leaf.dtype} cannot hold. Make it a Box of floats."
                )
        if not any(found):
            return "zeros"
        return [[0.0] if x is None else x.mean.ravel().tolist() for x in found]

    def route(self, path: tree.Path, ours: Any, frames: int, theirs: Any) -> tuple[Array, Array]:
        """Trace the indices of one leaf of our observation through the wrappers.

        Returns the indices as the model receives them, and as VecNormalize does (frames first).
        """
        size = math.prod(ours.shape)
        frame = tuple(ours.shape[frames > 1 :])
        if len(frame) == 2 and len(theirs.shape) == 3:  # Atari's grey frames have no channel axis
            frame += (1,)
        numbers = np.arange(size).reshape(frames, *frame)
        as_image = ours.dtype == np.uint8 and len(frame) == 3
        channels_first = as_image and np.argmin(frame) == 0
        if self.transposes_first and as_image and not channels_first:
            numbers, channels_first = numbers.transpose(0, 3, 1, 2), True
        normalized = numbers
        if self.stack is not None:
            stack = entry(getattr(self.stack, "sub_stacked_observations", self.stack), path)
            channels_first = stack.channels_first
        whole = np.concatenate(numbers, 0 if channels_first else -1) if frames > 1 else numbers[0]
        if self.statistics(path) is not None and self.statistics(path).mean.size == size:
            normalized = whole[None]
        if is_image(theirs) and not has_channels_first(spaces.Box(0, 255, whole.shape, np.uint8)):
            whole = whole.transpose(2, 0, 1) if whole.ndim == 3 else whole
        return whole, normalized


def as_registered(envs: list[Any]) -> tuple[str, dict[str, Any]] | None:
    """The id and arguments that make all these environments, if nothing else has changed them."""
    specs = [anatomy.spec_of(env) for env in envs]
    spec = specs[0]
    if spec is None or spec.id not in gym.registry or any(map(anatomy.active_wrappers, envs)):
        return None
    if len({repr((x and x.id, x and x.kwargs)) for x in specs}) > 1:
        return None
    registered, limit = gym.registry[spec.id], anatomy.time_limit(envs[0])
    arguments = {
        key: x
        for key, x in spec.kwargs.items()
        if repr(x) != repr(registered.kwargs.get(key, ...)) and key != "render_mode"
    }
    if any(map(fingerprint.INCIDENTAL.search, arguments)):
        return None  # a path or a secret is not saved, yet the task may depend on it
    if limit != registered.max_episode_steps:
        arguments["max_episode_steps"] = limit or -1
    try:
        validate(Options, {"env_kwargs": arguments})
    except OptionError:
        return None
    with closing(gym.make(spec.id, **arguments)) as fresh:
        usual, space = anatomy.constants(fresh), (fresh.observation_space, fresh.action_space)
        settings = fingerprint.arguments(fresh)
    for env in envs:
        own = anatomy.constants(env)
        if any(own.get(key) != x for key, x in usual.items()) or anatomy.time_limit(env) != limit:
            return None
        if any(settings.get(key, x) != x for key, x in fingerprint.arguments(env).items()):
            return None
        if (env.observation_space, env.action_space) != space:
            return None
    return spec.id, arguments


def as_given(envs: list[Any]) -> Any:
    """The instances themselves: the only one, or a SyncVectorEnv of them all."""
    if len(envs) == 1:
        return envs[0]
    makers = [lambda env=env: env for env in envs]
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)
