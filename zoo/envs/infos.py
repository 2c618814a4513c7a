"""What is kept of a step's `info`: a copy for callbacks, and its numbers for the logs."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from zoo.errors import EnvError

SUCCESS = "is_success"
RECORDED = "episode"  # episode statistics, which include wall-clock time
DEEPEST = 4


def copied(value: Any, depth: int = 0) -> Any:
    """Copy an info: the environment may mutate the dicts, lists and arrays that it returned."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) is dict and depth < DEEPEST:
        return {key: copied(x, depth + 1) for key, x in value.items()}
    return value.copy() if type(value) is list else value


def _number(value: Any) -> float | None:
    if isinstance(value, np.ndarray | np.generic):
        return float(value.item()) if value.size == 1 and value.dtype.kind in "biuf" else None
    return float(value) if isinstance(value, numbers.Real) else None


def numbers_in(
    info: Mapping[Any, Any], required: Collection[str] = (), prefix: str = ""
) -> dict[str, float]:
    """The numbers and flags in `info`, nested as "outer.inner". `required` keys must hold one."""
    found = {}
    for key, value in info.items():
        name = f"{prefix}{key}"
        if (number := _number(value)) is not None:
            found[name] = number
        elif name in required and value is not None:
            inner = f", such as '{name}.{next(iter(value), '')}'" if isinstance(value, dict) else ""
            raise EnvError(
                f"log_info names {name!r}, but its value in info is {value!r:.80}. Name a key "
                f"that holds one number{inner}."
            )
        elif isinstance(value, Mapping) and prefix.count(".") < DEEPEST:
            inside = numbers_in(value, required, f"{name}.").items()
            found |= {k: x for k, x in inside if name != RECORDED or k in required}
    return found


def row_of(infos: Mapping[Any, Any], index: int) -> dict[Any, Any]:
    """One environment's info from a vector environment's, where "_key" is the mask of "key"."""
    info = {}
    for key, value in infos.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in infos
        if is_mask or (f"_{key}" in infos and not infos[f"_{key}"][index]):
            continue
        if isinstance(value, Mapping):
            info[key] = row_of(value, index)
        else:
            has_rows = isinstance(value, list | tuple) or np.ndim(value) > 0
            info[key] = value[index] if has_rows else value
    return info


def of_step(infos: Mapping[Any, Any], index: int) -> dict[Any, Any]:
    """Like `row_of`, but after an auto-reset it gives the step's info, not the reset's."""
    info = row_of(infos, index)
    return dict(info.get("final_info", info))
