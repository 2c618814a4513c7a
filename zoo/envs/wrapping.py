"""Wraps an environment: Atari's preprocessing, the user's wrappers and frame stacking."""

import ast
import copy
import inspect
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import gymnasium as gym
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import FrameStackObservation

from zoo.envs import atari, making
from zoo.envs.anatomy import is_stock, layers
from zoo.envs.making import Env
from zoo.envs.spaces import tree
from zoo.envs.spaces.observations import ObservationCodec
from zoo.errors import EnvError, OptionError, ZooError, describe, suggest
from zoo.settings.options import Options
from zoo.settings.padding import Padding, padding_frame
from zoo.system.importing import import_own

Wrapper = Callable[[Env], Env]


def find_wrapper(text: str) -> Wrapper:
    """Parse 'module:Class' or 'module:Class(key=value)'. Values are literals, never evaluated."""
    name, parenthesis, rest = text.strip().partition("(")
    try:
        call = ast.parse("f(" + (rest if parenthesis else ")"), mode="eval").body
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
        arguments = [ast.literal_eval(argument) for argument in call.args]
        keywords = {str(k.arg): ast.literal_eval(k.value) for k in call.keywords}
    except (SyntaxError, ValueError, AssertionError):
        raise OptionError(
            f"Cannot read the wrapper {text!r}. Write module:Class(key=value), with literal values."
        ) from None
    module_name, _, attribute = name.strip().rpartition(":" if ":" in name else ".")
    module = import_own(module_name) if module_name else gym.wrappers
    if not callable(wrapper := getattr(module, attribute, None)):
        raise EnvError(
            f"{module_name or module.__name__} has no wrapper {attribute!r}."
            f"{suggest(attribute, dir(module))}"
        )
    return lambda env: wrapper(env, *copy.deepcopy(arguments), **copy.deepcopy(keywords))


def wrapping(options: Options) -> Wrapper:
    """The names are looked up now, since a subprocess may not be able to."""
    steps: list[tuple[str, Wrapper]] = [(text, find_wrapper(text)) for text in options.wrappers]
    if options.atari:
        steps.insert(0, ("Atari's preprocessing", lambda env: atari.preprocess(env, options)))
    if options.action_masks:
        steps.append(("action_masks", _masks_into_info))
    if (frames := options.frame_stack) > 1:
        steps.append(("frame_stack", lambda env: _stack_frames(env, frames, options.frame_padding)))

    def wrap(env: Env) -> Env:
        making.check_is_env(env)
        if (options.wrappers or options.frame_stack > 1) and not is_stock(env):
            making.reset(env, 0)  # that may change its spaces, which wrappers read only once
        for name, wrapper in steps:
            try:
                env = wrapper(env)
            except ZooError:
                raise
            except Exception as error:
                raise EnvError(f"Cannot apply {name}: {describe(error)}.") from error
            if not isinstance(env, gym.Env):
                raise EnvError(f"The wrapper {name} must return an environment, not {env!r}.")
        return env

    return wrap


def has_mask_method(env: Env) -> bool:
    """Whether a layer has `action_masks`. It is not called: a property may need a reset first."""
    return any(map(_gives_masks, layers(env)))


def _gives_masks(layer: Env) -> bool:
    return inspect.getattr_static(layer, "action_masks", None) is not None


def _masks_into_info(env: Env) -> Env:
    if not has_mask_method(env):
        return env
    for layer in takewhile(lambda x: not _gives_masks(x), layers(env)):
        if isinstance(layer, gym.ActionWrapper) or layer.action_space != layer.env.action_space:
            raise EnvError(
                f"{type(layer).__name__} changes the actions, so the action_masks() under it is "
                "about other ones. Give that wrapper an action_masks() of its own, or set "
                "action_masks to false."
            )
    return MasksInInfo(env)


class MasksInInfo(gym.Wrapper[Any, Any, Any, Any]):
    """Gives the result of `action_masks()` as info["action_mask"], unless that is there."""

    def _with_mask(self, info: Any) -> Any:
        if not isinstance(info, dict) or "action_mask" in info:
            return info
        masks = self.env.get_wrapper_attr("action_masks")
        return info | {"action_mask": masks() if callable(masks) else masks}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        obs, info = making.reset(self.env, seed)
        return obs, self._with_mask(info)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info if terminated else self._with_mask(info)


def _stack_frames(env: Env, frames: int, padding: Padding) -> Env:
    own = OwnObservations(env)
    frame = padding_frame(padding, list(own.codec.fields.values()))
    stack: Any = FrameStackObservation(own, frames, padding_type="zero" if frame else "reset")
    if frame:  # Gymnasium's own padding stays inside the space, so it may not be zero
        stack.padding_value = tree.assemble(env.observation_space, iter(frame))
    stack.observation_space = stacked_space(env.observation_space, frames)
    return stack


def stacked_space(space: Space[Any], frames: int) -> Space[Any]:
    stacked = (_stacked(leaf, frames) for _, leaf in tree.leaves(space, "observation"))
    return tree.assemble(space, stacked, as_space=True)


def _stacked(leaf: tree.Leaf, frames: int) -> Space[Any]:
    """Gymnasium stacks a MultiDiscrete as a Box, whose values would not be one-hot."""
    if isinstance(leaf, spaces.MultiDiscrete):
        sizes, starts = [leaf.nvec] * frames, [leaf.start] * frames
        return spaces.MultiDiscrete(sizes, dtype=leaf.dtype, start=starts)  # type: ignore[arg-type]
    return batch_space(leaf, frames)


class OwnObservations(gym.ObservationWrapper[Any, Any, Any]):
    """Checks and copies observations: a frame stack would alias an array that is reused."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.codec = ObservationCodec(env.observation_space, "float64", False, 0)

    def observation(self, observation: Any) -> Any:
        raw = self.codec.empty(1)
        self.codec.write(raw, 0, observation)
        return tree.assemble(self.codec.space, (x[0] for x in raw.values()))
