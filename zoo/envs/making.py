"""One environment, from an id, a class in a file or a function."""

import copy
import difflib
import importlib.util
import logging
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from zoo.envs import packages
from zoo.errors import EnvError, ZooError, describe, suggest
from zoo.settings.options import Options
from zoo.system.importing import import_installed, import_own, install_hint

Env = gym.Env[Any, Any]
Factory = Callable[..., Any]


def registered(name: str) -> EnvSpec | None:
    """An id with no version means the latest."""
    versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
    return gym.registry.get(name) or max(versions, key=lambda s: s.version or 0, default=None)


def find(env_id: str) -> Factory:
    """The factory for the environment that an id or a `module:Class` names."""
    module_name, _, name = env_id.rpartition(":")
    module = import_own(module_name) if module_name else None
    if callable(found := getattr(module, name, None)):
        return found
    if module and not registered(name):
        with warnings.catch_warnings(action="ignore"):  # about ids that are registered twice
            packages.run_plugins_of(module.__name__)
    has_atari = importlib.util.find_spec("ale_py") is not None
    if not registered(name) and (has_atari or name.startswith("ALE/") or "NoFrameskip" in name):
        import_installed("ale_py")  # registers the games, some without the ALE/ prefix
    if spec := registered(name):
        # Gymnasium's checker fails by assertion; the pools make the same checks and name the step.
        return partial(gym.make, replace(spec, disable_env_checker=True, order_enforce=False))
    if module:
        classes = [key for key, value in vars(module).items() if callable(value)]
        hint = suggest(name, classes) or _near_id(name)
        raise EnvError(f"Unknown environment {env_id!r}: {module_name} has no {name!r}.{hint}")
    if package := packages.registrar_of(name):
        raise EnvError(
            f"Unknown environment {env_id!r}. The installed package {package} registers such ids: "
            f"write {package}:{name}, which imports it first."
        )
    prefixed = f" Did you mean 'ALE/{name}'?" if registered(f"ALE/{name}") else ""
    atari = "" if has_atari else " For Atari: pip install 'parity-zoo[atari]'"
    raise EnvError(
        f"Unknown environment {env_id!r}.{prefixed or _near_id(name)} If a package registers it, "
        f"write module:Id, and for your own, module:Class.{atari}"
    )


def _near_id(name: str) -> str:
    """Suggest a similar id. Version suffixes are ignored, since all ids have one."""
    stem = re.sub(r"-v\d+$", "", name).lower()
    stems = {spec.id.rpartition("-v")[0].lower(): spec.id for spec in gym.registry.values()}
    close = difflib.get_close_matches(stem, stems, n=1, cutoff=0.7)
    return f" Did you mean {stems[close[0]]!r}?" if close else ""


def entry_point(factory: Factory) -> str:
    by_id = isinstance(factory, partial) and factory.func is gym.make and factory.args
    return str(getattr(factory.args[0], "entry_point", "")) if by_id else ""  # type: ignore[attr-defined]


def is_atari(factory: Factory) -> bool:
    return entry_point(factory).startswith("ale_py")


def is_stock(factory: Factory) -> bool:
    return entry_point(factory).startswith(("ale_py.", "gymnasium."))


def with_class_loaded(factory: Factory) -> Factory:
    """Resolve the entry point of a user's id to its class, so a subprocess need not import it."""
    if not re.fullmatch(r"[\w.]+:\w+", path := entry_point(factory)) or is_stock(factory):
        return factory
    assert isinstance(factory, partial)
    spec = replace(factory.args[0], entry_point=load_env_creator(path))
    return partial(gym.make, spec, *factory.args[1:], **factory.keywords)


def cannot_send(error: Exception) -> EnvError:
    return EnvError(
        f"The environment cannot be started in a subprocess: {describe(error)}. "
        "Pass its id or class, or set vec_env to sync."
    )


def check_is_env(env: Any) -> None:
    if isinstance(env, gym.Env):
        for role in ("observation_space", "action_space"):
            if not isinstance(getattr(env, role, None), gym.Space):
                raise EnvError(f"The environment's {role} must be a gymnasium.spaces space.")
    elif type(env).__module__.startswith("minatar."):
        raise EnvError(
            "MinAtar's Environment is not a gymnasium.Env. Pass the game's id, such as "
            "minatar:MinAtar/Breakout-v1."
        )
    elif hasattr(env, "step") and hasattr(env, "reset"):
        raise EnvError(
            f"{type(env).__name__} is not a gymnasium.Env. If it is an old-style Gym environment, "
            "port it (reset returns obs, info; step returns five values) or wrap it with shimmy."
        )
    else:
        raise EnvError(
            f"Expected a Gymnasium id, environment or function that makes one, not {env!r}."
        )


def construct(factory: Factory, options: Options, **extra: Any) -> Any:
    keywords = copy.deepcopy(options.env_kwargs) | extra  # an environment may change its arguments
    if options.atari and is_atari(factory):
        # The preprocessing skips frames and reads the screen itself, so use the cheapest settings.
        keywords = {"frameskip": 1, "obs_type": "ram"} | keywords
    for simulator in ("ale_py", "mujoco"):
        if simulator in entry_point(factory).partition(":")[0].split("."):
            import_installed(simulator)
    quieten_simulators()
    try:
        return factory(**keywords)
    except ZooError:
        raise
    except Exception as error:
        hint = install_hint(error)
        reason = "a package that it needs is missing" if hint else describe(error)
        raise EnvError(f"Cannot make the environment: {reason}.{hint}") from error


def reset(env: Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    fix = "Port it: reset(seed=None, options=None) must return (observation, info)."
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "'seed'" not in str(error) and "'options'" not in str(error):
            raise
        raise EnvError(f"This is an old-style Gym environment: {error}. {fix}") from error
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(f"This is an old-style Gym environment: its reset returns no info. {fix}")
    return result


def explain_bad_step(error: Exception) -> None:
    """Raise a clearer error if this one came from unpacking `step`'s result, in any wrapper."""
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    if "expected 5, got 4" in str(error):
        problem = "This is an old-style Gym environment: its step returns four values. Port it"
    elif "unpack" in str(error) and ".step(" in line:
        problem = f"The environment's step does not return five values ({error}). Change it"
    else:
        return
    raise EnvError(
        f"{problem} to return (observation, reward, terminated, truncated, info)."
    ) from error


def quieten_simulators() -> None:
    """ALE prints a banner per process. MuJoCo prints warnings, and writes MUJOCO_LOG.TXT."""
    if ale := sys.modules.get("ale_py"):
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    if (mujoco := sys.modules.get("mujoco")) and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_log_mujoco)


def _log_mujoco(message: str) -> None:
    """Warn of an unstable simulation, but not of deprecations in Gymnasium's own models."""
    level = logging.INFO if "deprecated" in message else logging.WARNING
    logging.getLogger("mujoco").log(level, "MuJoCo: %s", message)
