"""Resolves the `encoder` option to a class and its backend."""

from collections.abc import Mapping

from zoo.algorithms import registry
from zoo.envs.randomness import PrivateGlobals
from zoo.errors import OptionError
from zoo.settings.classes import ClassName
from zoo.system.importing import import_own

Names = str | Mapping[str, str]
BASES = {("torch", "Module"): "torch", ("keras", "Layer"): "tensorflow"}


def _imported(name: str) -> type:
    module, _, attribute = name.rpartition(":")
    if module == "MODULE" and not isinstance(name, ClassName):
        raise OptionError(f"In {name}, replace MODULE by the file or module that has the class.")
    with PrivateGlobals(0, numpy=False):  # importing a framework draws from `random`
        if isinstance(name, ClassName):
            return name.kind()
        return registry.class_in(import_own(module, OptionError), attribute)


def _framework(kind: type) -> str:
    for base in reversed(kind.__mro__):
        if backend := BASES.get((base.__module__.partition(".")[0], base.__name__)):
            return backend
    raise OptionError(
        f"The encoder {kind.__name__} is neither a torch.nn.Module nor a keras.Layer. "
        "Make it a subclass of one."
    )


def backend_for(names: Names | None, asked: str | None, usual: str | None = None) -> str | None:
    """The backend asked for, else the only one with an encoder class, else `usual`."""
    if asked or names is None:
        return asked or usual
    if isinstance(names, str):
        return _framework(_imported(names))
    return usual if len(names) > 1 else next(iter(names))


def class_for(names: Names, backend: str) -> type:
    if not isinstance(names, str) and backend not in names:
        raise OptionError(
            f"encoder has no class for {backend}. Add one, or use the {next(iter(names))} backend."
        )
    kind = _imported(names if isinstance(names, str) else names[backend])
    if (own := _framework(kind)) != backend:
        raise OptionError(
            f"The encoder {kind.__name__} is written for {own}, so the {backend} backend cannot "
            f"run it. Use the {own} backend, or give a class for each: "
            "encoder={'torch': ..., 'tensorflow': ...}."
        )
    return kind
