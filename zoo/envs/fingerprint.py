"""What tells one task from another, however the environment was named or made.

A fingerprint is JSON. It has the environment's class, wrappers, time limit and numeric arguments,
a digest of the numbers in its code and, if a spare copy could be stepped and was repeatable, a
`trace` of seeded random play.
"""

import inspect
import math
import numbers
import re
from typing import Any

from zoo.envs import anatomy, reading
from zoo.seam import State

Trace = list[list[float]]  # a row for each stretch of steps
# A row: a weighted sum of the observations, and the scale of that; the same of rewards; the ends.
OBS, OBS_SCALE, REWARD, REWARD_SCALE, ENDS = range(5)
ROUNDING, TOLERANCE = 1e-12, 1e-4
INCIDENTAL = re.compile(
    r"render|seed|verbos|debug|thread|(^|_)(port|log|p?id|rank|fps|gui|headless|t0|start_time)($|_)"
)


def arguments(env: Any) -> dict[str, str]:
    """The numbers that it holds under its constructors' parameter names, or only ever reads.

    Text is left out: a path differs between machines, and a token must not be stored.
    """
    found, spec = {}, anatomy.spec_of(env)
    for layer in anatomy.layers(env):
        kind = type(layer)
        if kind.__name__ in anatomy.PASSIVE or kind.__module__.startswith("zoo.envs."):
            continue
        given = dict(spec.kwargs) if layer is env.unwrapped and spec else {}
        given |= reading.settings_of(layer)
        constructors = [vars(base).get("__init__") for base in kind.__mro__]
        for constructor in filter(inspect.isfunction, constructors):
            names = inspect.signature(constructor).parameters
            given |= {k.lstrip("_"): x for k, x in vars(layer).items() if k.lstrip("_") in names}
        prefix = "" if layer is env.unwrapped else f"{kind.__name__}."
        for name, value in given.items():
            if isinstance(value, numbers.Real) and not INCIDENTAL.search(name):
                found[prefix + name] = f"{float(value):.12g}"
    return found


def outline(env: Any, fixed: dict[str, str]) -> State:
    """A fingerprint with no trace. `fixed` are the arguments that are not running state."""
    return {
        "class": type(env.unwrapped).__name__,
        "wrappers": anatomy.active_wrappers(env),
        "time_limit": anatomy.time_limit(env),
        "arguments": {name: [value] for name, value in fixed.items()},
        "literals": reading.literals(env),
        "trace": None,
    }


def also_with(fingerprint: State, now: dict[str, str]) -> State:
    """A callback may change an instance. The run's environment is then the first and the last."""
    known = fingerprint["arguments"]
    values = {name: [*dict.fromkeys([x[0], now.get(name, x[-1])])] for name, x in known.items()}
    return fingerprint | {"arguments": values}


def trace_difference(a: Trace, b: Trace) -> str | None:
    """Once rounding shows, as on another processor, the rest is not compared: chaos grows it."""
    for x, y in zip(a, b, strict=False):
        gaps = {
            what: max(abs(x[i] - y[i]) for i in (value, scale)) / max(x[scale], y[scale], 1e-300)
            for what, value, scale in (
                ("observations", OBS, OBS_SCALE),
                ("rewards", REWARD, REWARD_SCALE),
            )
        }
        if not math.isclose(x[ENDS], y[ENDS]):
            return "its episodes end at other steps"
        for what, gap in gaps.items():
            if gap > TOLERANCE:
                return f"the same seed and actions give other {what}"
        if gaps["observations"] > ROUNDING:
            break
    return None


def difference(old: State | None, new: State | None) -> str | None:
    """How the new task differs from the old, or None if nothing shows that it does."""
    if old is None or new is None:
        return None
    for name in sorted(old["arguments"].keys() & new["arguments"].keys()):
        was, now = old["arguments"][name], new["arguments"][name]
        if not set(was) & set(now):
            return f"its {name} is {now[-1]}, not {was[-1]}"
    if old["time_limit"] != new["time_limit"]:
        return f"its time limit is {new['time_limit']}, not {old['time_limit']}"
    traced = old["trace"] and new["trace"]
    if traced and (found := trace_difference(old["trace"], new["trace"])):
        return found
    for key in sorted(old["literals"].keys() & new["literals"].keys()):
        if not set(old["literals"][key]) & set(new["literals"][key]):
            return f"a number in its function {key.split()[0]} has been changed"
    if traced:
        return None
    if old["class"] != new["class"]:
        return f"it is a {new['class']}, not a {old['class']}"
    if old["wrappers"] != new["wrappers"]:
        return f"its wrappers are {new['wrappers']}, not {old['wrappers']}"
    return None
