"""The options `env_kwargs`, `encoder_kwargs` and `wrappers`, as data that a checkpoint can hold."""

import math
import sys
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

INSTEAD = "pass a function that makes the whole environment instead"
# JSON has no tuples, infinities or non-string keys, so each is saved as {tag: contents}.
UNTAG: dict[str, Any] = {"$tuple": tuple, "$float": float, "$dict": dict, "$none": lambda _: None}
NONE = {"$none": True}  # for TOML, which has no null either


def overlaid(base: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    """A copy of `base` with `changes` merged in, recursively for nested dicts."""
    result = dict(base)
    for key, value in changes.items():
        both_nest = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = overlaid(result[key], value) if both_nest else value
    return result


def nested(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """{"config.size": 3} as {"config": {"size": 3}}."""
    result: dict[str, Any] = {}
    for dotted, value in keywords.items():
        first, *inner = str(dotted).split(".")
        for key in reversed(inner):
            value = {key: value}
        result = overlaid(result, {first: value})
    return result


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        if len(value) == 1 and (tag := next(iter(value))) in UNTAG:
            return UNTAG[tag](_plain(value[tag]))
        return {_plain(key): _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise ValueError(f"a {type(value).__name__} cannot be saved with the run; {INSTEAD}")


def _plain_for_encoder(value: Any) -> Any:
    try:
        return _plain(value)
    except ValueError as error:
        instead = "set it in a subclass of the encoder instead"
        raise ValueError(str(error).replace(INSTEAD, instead)) from None


def _tagged(value: Any) -> Any:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _tagged(item) for key, item in value.items()}
    if isinstance(value, dict):
        return {"$dict": [_tagged(list(pair)) for pair in value.items()]}
    if isinstance(value, tuple):
        return {"$tuple": _tagged(list(value))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    return list(map(_tagged, value)) if isinstance(value, list) else value


def _wrapper_text(wrapper: Any) -> Any:
    """'module:Class(key=value)' for a class, a function, or a partial of one."""
    if not callable(wrapper):
        return wrapper
    bound = wrapper if isinstance(wrapper, partial) else partial(wrapper)
    module, name = (getattr(bound.func, key, "") for key in ("__module__", "__name__"))
    if bound.args or getattr(sys.modules.get(module), name, None) is not bound.func:
        raise ValueError(f"only a wrapper with a name can be saved with the run; {INSTEAD}")
    keywords = ", ".join(f"{key}={_plain(value)!r}" for key, value in bound.keywords.items())
    return f"{module}:{name}({keywords})" if keywords else f"{module}:{name}"


def _wrapper_texts(value: Any) -> Any:
    return [_wrapper_text(one) for one in (value if isinstance(value, list | tuple) else [value])]


Keywords = Annotated[
    dict[str, Any], BeforeValidator(_plain), PlainSerializer(_tagged, when_used="json")
]
EncoderKeywords = Annotated[
    dict[str, Any], BeforeValidator(_plain_for_encoder), PlainSerializer(_tagged, when_used="json")
]
Wrappers = Annotated[tuple[str, ...], BeforeValidator(_wrapper_texts)]
