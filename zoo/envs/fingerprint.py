"""Fingerprints, which identify a task however its environment was named or made.

A fingerprint is JSON. It has the environment's class, wrappers, time limit and arguments, and a
digest of its code. If a spare copy could be stepped and was deterministic, it also has a `trace`:
a summary of a seeded random rollout.
"""

import dataclasses
import inspect
import math
import numbers
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from zoo.envs import anatomy, reading
from zoo.seam import State

Trace = list[list[float]]  # one row for each block of steps
# Columns: a weighted sum of the observations and its scale; the same for rewards; episode ends.
OBS, OBS_SCALE, REWARD, REWARD_SCALE, ENDS = range(5)
ROUNDING, TOLERANCE = 1e-12, 1e-4
INCIDENTAL = re.compile(
    r"render|seed|verbos|debug|thread|secret|password|device|(^|[_.])"
    r"(port|host|log|p?id|rank|fps|gui|headless|t0|start_time|token|key|path|file|dir)($|_)"
)
LOCATION = re.compile(r"[/\\]|\.\w+$")
DIGEST, MOST_SAMPLED, MOST_ENTRIES = "#", 100_000, 100


def _described(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Describe numbers by value, and text and data by digest. Paths and secrets are left out."""
    if INCIDENTAL.search(name.lower()):
        return
    if isinstance(value, numbers.Real):
        yield name, f"{float(value):.12g}"
    elif isinstance(value, str):
        if not LOCATION.search(value):
            yield name, DIGEST + reading.digest(value)
    elif isinstance(value, list | tuple) or hasattr(type(value), "__array__"):
        with suppress(ValueError, TypeError, RuntimeError):
            if (array := np.asarray(value)).size and array.dtype.kind in "biufS":
                sample = array.ravel()[:: 1 + array.size // MOST_SAMPLED]
                rounded = sample if array.dtype.kind == "S" else sample.astype(np.float32)
                yield name, DIGEST + reading.digest((array.shape, rounded.tobytes()))
    elif depth < 2 and (isinstance(value, dict) or dataclasses.is_dataclass(value)):
        entries = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for key, x in entries.items() if len(entries) <= MOST_ENTRIES else ():
            if isinstance(key, str):
                yield from _described(f"{name}.{key}", x, depth + 1)


def arguments(env: Any) -> dict[str, str]:
    """The attributes that are named after constructor parameters, or are only ever read."""
    found: dict[str, str] = {}
    spec = anatomy.spec_of(env)
    for layer in anatomy.layers(env):
        kind = type(layer)
        if kind.__name__ in anatomy.PASSIVE or kind.__module__.startswith("zoo.envs."):
            continue
        constructors = filter(inspect.isfunction, (vars(x).get("__init__") for x in kind.__mro__))
        parameters = {
            k: x for f in constructors for k, x in inspect.signature(f).parameters.items()
        }
        given: dict[str, Any] = {}
        if layer is env.unwrapped and spec:  # the environment may not store its arguments
            given = {name: x.default for name, x in parameters.items()} | spec.kwargs
        given |= {k: x for k, x in reading.settings_of(layer).items() if _is_setting(k, x)}
        written = reading.use_by(layer).written
        for name, x in vars(layer).items():
            if name.lstrip("_") in parameters and name not in written:
                given[name.lstrip("_")] = x
        prefix = "" if layer is env.unwrapped else f"{kind.__name__}."
        for name, value in given.items():
            found |= {prefix + key: text for key, text in _described(name, value)}
    return found


def _is_setting(name: str, value: Any) -> bool:
    """An array that is only read may be a view of a simulator's changing state."""
    return isinstance(value, numbers.Real | tuple) or name.isupper()


def outline(env: Any, fixed: dict[str, str]) -> State:
    """A fingerprint with no trace. `fixed` are the arguments that are not running state."""
    return {
        "class": type(env.unwrapped).__name__,
        "wrappers": anatomy.active_wrappers(env),
        "time_limit": anatomy.time_limit(env),
        "arguments": {name: [value] for name, value in fixed.items()},
        "literals": reading.literals(env),
        "python": sys.implementation.cache_tag,  # bytecode differs between versions
        "trace": None,
    }


def also_with(fingerprint: State, now: dict[str, str]) -> State:
    """Keep each argument's first and latest value, since a callback may change an instance."""
    known = fingerprint["arguments"]
    values = {name: [*dict.fromkeys([x[0], now.get(name, x[-1])])] for name, x in known.items()}
    return fingerprint | {"arguments": values}


def trace_difference(a: Trace, b: Trace) -> str | None:
    """How two traces differ, or None.

    Comparison stops at the first rounding difference, as on another CPU: chaos would amplify it.
    """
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
            if now[-1].startswith(DIGEST) or was[-1].startswith(DIGEST):
                return f"its {name} is different"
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
    if old["python"] == new["python"] and (keys := old["literals"].keys() ^ new["literals"].keys()):
        return f"its function {min(keys).split()[0]} has been changed"
    return None
