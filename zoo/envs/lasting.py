"""Persistent state, which survives `reset`: normaliser statistics and `state_dict()`."""

import copy
from collections import Counter
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from zoo.envs.anatomy import layers
from zoo.envs.making import Env
from zoo.errors import EnvError
from zoo.seam import State

NORMALIZERS = (NormalizeObservation, NormalizeReward)


def holders(env: Env) -> dict[str, Any]:
    """The layers that have such state, by names that do not depend on the other layers."""
    found, seen = {}, Counter[str]()
    for layer in layers(env):
        kinds = [kind.__name__ for kind in NORMALIZERS if isinstance(layer, kind)]
        if _declares_state(layer):
            kinds = ["state_dict"]
        for kind in kinds:
            found[f"{kind}-{seen[kind]}"] = layer
            seen[kind] += 1
    return found


def _declares_state(layer: Any) -> bool:
    saves, loads = (hasattr(type(layer), name) for name in ("state_dict", "load_state_dict"))
    if saves != loads:
        raise EnvError(
            f"{type(layer).__name__} needs both state_dict() and load_state_dict(state), so that "
            "its state can be saved and put back. Add the one that it lacks."
        )
    return saves


def _moments(layer: Any) -> Any:
    return layer.obs_rms if isinstance(layer, NormalizeObservation) else layer.return_rms


def state_of(layer: Any) -> State:
    if hasattr(type(layer), "state_dict"):
        return {"value": saveable(layer.state_dict(), f"{type(layer).__name__}.state_dict()")}
    state = {name: np.array(getattr(_moments(layer), name)) for name in ("mean", "var", "count")}
    if isinstance(layer, NormalizeReward):
        state["discounted_reward"] = np.array(layer.discounted_reward)
    return state


def restore(layer: Any, state: State) -> None:
    state = copy.deepcopy(state)
    if hasattr(type(layer), "state_dict"):
        layer.load_state_dict(state["value"])
        return
    moments = _moments(layer)
    moments.mean, moments.var, moments.count = state["mean"], state["var"], float(state["count"])
    if isinstance(layer, NormalizeReward):
        layer.discounted_reward = state["discounted_reward"]


def saveable(value: Any, where: str) -> Any:
    """A copy in the form that a checkpoint restores. Raises if it cannot be saved."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: saveable(x, f"{where}[{key!r}]") for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [saveable(x, f"{where}[{index}]") for index, x in enumerate(value)]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise EnvError(
        f"{where} is a {type(value).__name__} that a checkpoint cannot hold. Use numbers, text, "
        "NumPy arrays, lists, and dicts whose keys are text."
    )


def statistics_only(state: State) -> State:
    """The normalisers' statistics, which the policy needs on any environment."""
    return {name: x for name, x in state.items() if name.startswith("Normalize")}


def freeze(env: Env) -> list[Any]:
    """Stop the normalisers from updating their statistics. Returns those that were updating."""
    running = [x for x in layers(env) if isinstance(x, NORMALIZERS) and x.update_running_mean]
    for layer in running:
        layer.update_running_mean = False
    return running
