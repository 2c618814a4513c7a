"""The option `encoder`: the user's class, or one class per backend, stored by name."""

import json
import os
from collections.abc import Mapping
from typing import Annotated, Any

import cloudpickle
from pydantic import PlainSerializer, PlainValidator

FORMS = "give a class, 'file:Class', or one of those for each of 'torch' and 'tensorflow'"
BACKENDS = {"torch": "torch", "pytorch": "torch", "tensorflow": "tensorflow", "tf": "tensorflow"}


class ClassName(str):
    """A 'module:Class' string that also carries the class, which may not be importable.

    Only the string is ever saved. Our worker processes get the pickled class too, and unpickle it
    on first use, so that they do not import a framework that they do not need.
    """

    held: type | bytes

    def __new__(cls, text: str, held: type | bytes) -> "ClassName":
        name = super().__new__(cls, text)
        name.held = held
        return name

    def kind(self) -> type:
        if isinstance(self.held, bytes):
            self.held = cloudpickle.loads(self.held)
        assert isinstance(self.held, type)
        return self.held

    def __deepcopy__(self, memo: Any) -> "ClassName":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        held = self.held if isinstance(self.held, bytes) else cloudpickle.dumps(self.held)
        return ClassName, (str(self), held)


def _name(value: Any) -> str:
    if isinstance(value, ClassName):
        return value
    if isinstance(value, type):
        importable = value.__module__ != "__main__" and "<locals>" not in value.__qualname__
        return ClassName(f"{value.__module__ if importable else 'MODULE'}:{value.__name__}", value)
    if not isinstance(value, str):
        raise ValueError(f"expected a class; {FORMS}. Its arguments go in encoder_kwargs")
    module, _, attribute = value.strip().rpartition(":")
    if not module or not attribute.isidentifier():
        raise ValueError(FORMS)
    return f"{os.path.normpath(module.removesuffix('.py'))}:{attribute}"


def named(value: Any) -> str | dict[str, str] | None:
    """Parse the option. A flag gives two classes as 'torch=f:Class,tensorflow=f:Class' or JSON."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = json.loads(value)
    elif isinstance(value, str) and value.partition("=")[0].strip() in BACKENDS and "=" in value:
        value = dict(pair.strip().partition("=")[::2] for pair in value.split(","))
    if not isinstance(value, Mapping):
        return None if value is None else _name(value)
    if not value or not all(key in BACKENDS for key in value):
        raise ValueError(FORMS)
    return {BACKENDS[key]: _name(each) for key, each in value.items()}


def as_flag(names: str | Mapping[str, str]) -> str:
    return names if isinstance(names, str) else ",".join(f"{k}={x}" for k, x in names.items())


def without_modules(names: str | Mapping[str, str]) -> str | dict[str, str]:
    if isinstance(names, str):
        return f"MODULE:{names.rpartition(':')[2]}"
    return {key: str(without_modules(name)) for key, name in names.items()}


def _text(names: Any) -> Any:
    return (
        {key: str(x) for key, x in names.items()}
        if isinstance(names, dict)
        else names and str(names)
    )


Classes = Annotated[Any, PlainValidator(named), PlainSerializer(_text, when_used="json")]
