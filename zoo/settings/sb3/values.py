"""SB3 values that map to two of our options: "lin_0.001", dict(pi=..., vf=...) and "auto_0.1"."""

from collections.abc import Mapping
from typing import Any

from zoo.errors import OptionError, describe
from zoo.settings.sb3 import literals
from zoo.settings.schedules import as_text

SCHEDULES = {"learning_rate": "lr_schedule", "clip_range": "clip_schedule"}
DOWN_TO_ZERO = "0:1 1:0"


def spelled_out(name: str, value: Any) -> dict[str, Any]:
    """Expand one Stable-Baselines3 setting into our options. Most are returned unchanged."""
    if name in SCHEDULES and (found := scheduled(name, value)):
        return {name: found[0], SCHEDULES[name]: found[1]}
    if name == "clip_range_vf" and (found := scheduled(name, value)):
        if found[1] != "constant":
            raise OptionError("clip_range_vf cannot follow a schedule here. Give a number.")
        return {name: found[0]}
    if name == "ent_coef" and isinstance(value, str) and value.startswith("auto_"):
        return {name: "auto", "initial_ent_coef": value.removeprefix("auto_")}
    if name == "net_arch":
        return _architecture(value)
    if name == "train_freq" and isinstance(value, list | tuple) and len(value) == 2:
        if value[1] != "step":
            raise OptionError(f"train_freq cannot count {value[1]}s here. Give a number of steps.")
        return {name: value[0]}
    return {name: value}


def scheduled(name: str, value: Any) -> tuple[Any, str] | None:
    """Split a value into (peak, schedule), or None. SB3's functions take the remaining progress."""
    if isinstance(value, str) and value.startswith("lin_"):
        return value.removeprefix("lin_"), DOWN_TO_ZERO
    if not callable(value):
        return None
    try:
        peak = max(float(value(share / 100)) for share in range(101))
        if peak <= 0:
            return peak, "constant"
        points = as_text(lambda progress: value(1.0 - progress) / peak)
    except Exception as error:
        reason = error if isinstance(error, ValueError) else describe(error)
        raise OptionError(f"{name} cannot be read as a schedule: {reason}.") from error
    return peak, "constant" if points == "0:1 1:1" else points


def _architecture(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and "pi" in value:
        value = literals.read("net_arch", value)
    if isinstance(value, list | tuple) and any(isinstance(x, Mapping) for x in value):
        if len(value) > 1:
            raise OptionError(
                "net_arch cannot have layers that the actor and the critic share. "
                "Write dict(pi=[...], vf=[...])."
            )
        value = value[0]
    if not isinstance(value, Mapping):
        return {"net_arch": value}
    if not any(value.keys() <= {"pi", critic} for critic in ("vf", "qf")):
        raise OptionError(f"net_arch takes pi and either vf or qf, not {list(value)}.")
    return {"net_arch": value.get("pi", ()), "critic_arch": value.get("vf", value.get("qf", ()))}
