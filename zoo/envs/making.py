"""One environment, from an id, a class in a file, a function or an instance."""

import ast
import copy
import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from zoo.errors import EnvError, OptionError, ZooError, suggest
from zoo.options import Options

Env = gym.Env[Any, Any]
Factory = Callable[..., Any]
ATARI_FRAMES_A_STEP = 4
EXTRAS = {
    "mujoco": "mujoco",
    "box2d": "box2d",
    "ale_py": "atari",
    "opencv": "atari",
    "cv2": "atari",
}


def install_hint(problem: str) -> str:
    extra = next((extra for word, extra in EXTRAS.items() if word in problem.lower()), None)
    return f" Install the extra: pip install 'parity-zoo[{extra}]'" if extra else ""


def import_module(name: str) -> Any:
    """Import from site-packages or the working directory, as `python -m` would."""
    folder, file = os.path.split(name.removesuffix(".py"))
    if (path := os.path.abspath(folder)) not in sys.path:
        sys.path.append(path)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(file)
    except (ImportError, ValueError) as error:
        raise EnvError(f"Cannot import {name!r}: {error}.{install_hint(str(error))}") from error


def find(env_id: str) -> Factory:
    """What makes the environment that an id or a `module:Class` names."""
    module_name, _, name = env_id.rpartition(":")
    module = import_module(module_name) if module_name else None
    if name.startswith("ALE/") or "NoFrameskip-v" in name:
        import_module("ale_py").ALEInterface.setLoggerMode(import_module("ale_py").LoggerMode.Error)
    if name not in gym.registry and callable(found := getattr(module, name, None)):
        return found
    versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
    if name not in gym.registry and not versions:
        classes = [key for key, value in vars(module).items() if callable(value)] if module else []
        hint = suggest(name, [*gym.registry, *classes]) or " For your own, write module:Class."
        raise EnvError(f"Unknown environment {env_id!r}.{hint}")
    spec = gym.registry.get(name) or max(versions, key=lambda spec: spec.version or 0)
    # Gymnasium's checker fails by assertion; the pools make the same checks and name the step.
    return partial(gym.make, replace(spec, disable_env_checker=True))


def spec_of(factory: Factory) -> gym.envs.registration.EnvSpec | None:
    return factory.args[0] if isinstance(factory, partial) and factory.func is gym.make else None


def is_atari(factory: Factory) -> bool:
    spec = spec_of(factory)
    return spec is not None and str(spec.entry_point).startswith("ale_py")


def find_wrapper(text: str) -> Callable[[Env], Env]:
    """From 'module:Class' or 'module:Class(key=value)'. Values are literals, never evaluated."""
    name, parenthesis, rest = text.strip().partition("(")
    try:
        call = ast.parse("f(" + (rest if parenthesis else ")"), mode="eval").body
        assert isinstance(call, ast.Call)
        arguments = [ast.literal_eval(argument) for argument in call.args]
        keywords = {str(k.arg): ast.literal_eval(k.value) for k in call.keywords}
    except (SyntaxError, ValueError, AssertionError):
        raise OptionError(
            f"Cannot read the wrapper {text!r}. Write module:Class(key=value), with literal values."
        ) from None
    module_name, _, attribute = name.strip().rpartition(":" if ":" in name else ".")
    module = import_module(module_name or "gymnasium.wrappers")
    if not callable(wrapper := getattr(module, attribute, None)):
        raise EnvError(
            f"{module.__name__} has no wrapper {attribute!r}.{suggest(attribute, dir(module))}"
        )
    return lambda env: wrapper(env, *arguments, **keywords)


def check_is_env(env: Any) -> None:
    if isinstance(env, gym.Env):
        return
    if hasattr(env, "step") and hasattr(env, "reset"):
        raise EnvError(
            f"{type(env).__name__} is not a gymnasium.Env. If it is an old-style Gym environment, "
            "port it (reset returns obs, info; step returns five values) or wrap it with shimmy."
        )
    raise EnvError(f"Expected a Gymnasium id, environment or function that makes one, not {env!r}.")


def construct(factory: Factory, options: Options, **extra: Any) -> Any:
    keywords = options.env_kwargs | extra
    if options.atari and is_atari(factory):
        keywords = {"frameskip": 1} | keywords  # the preprocessing skips, and pools two frames
    try:
        return factory(**keywords)
    except ZooError:
        raise
    except Exception as error:
        missing = isinstance(error, gym.error.DependencyNotInstalled | ImportError)
        hint = install_hint(str(error)) if missing else ""
        reason = (
            "a package that it needs is missing." if hint else f"{type(error).__name__}: {error}"
        )
        raise EnvError(f"Cannot make the environment: {reason}{hint}") from error


def wrap(env: Env, options: Options) -> Env:
    """Atari's preprocessing, then the user's wrappers, then frame stacking."""
    check_is_env(env)
    for role in ("observation_space", "action_space"):
        if not isinstance(getattr(env, role, None), gym.Space):
            raise EnvError(f"The environment's {role} must be a gymnasium.spaces space.")
    try:
        if options.atari:
            import_module("cv2").setNumThreads(0)
            env = AtariPreprocessing(env, frame_skip=ATARI_FRAMES_A_STEP)
        for text in options.wrappers:
            env = find_wrapper(text)(env)
    except ZooError:
        raise
    except Exception as error:
        raise EnvError(f"Cannot wrap the environment: {type(error).__name__}: {error}") from error
    if options.frame_stack > 1:
        env = FrameStackObservation(OwnObservations(env), options.frame_stack)
    return env


class OwnObservations(gym.ObservationWrapper[Any, Any, Any]):
    """A frame stack keeps what it is given, so a reused array would fill it with one frame."""

    def observation(self, observation: Any) -> Any:
        return copy.deepcopy(observation)
