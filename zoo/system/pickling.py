"""Objects as bytes, for a process of our own that has not run the user's script."""

import io
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

Flat = list[tuple[str, str, tuple[int, ...], bytearray]]


def for_child(value: Any, modules: Iterable[ModuleType] = ()) -> bytes:
    """Pickle `value`, with `modules` by value so that the child need not import them."""
    known = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in known]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class _ByName(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Return the parent's classes by name: by value, they would overwrite the originals."""
        has_name = isinstance(value, type) and "<locals>" not in value.__qualname__
        if has_name and (value.__module__ == "__main__" or value.__module__ not in sys.modules):
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def for_parent(value: Any) -> bytes:
    _ByName(file := io.BytesIO()).dump(value)
    return file.getvalue()


def flat(arrays: dict[str, Any]) -> Flat:
    """Arrays as raw bytes, which pickle several times faster than small arrays do."""
    return [(key, x.dtype.str, x.shape, bytearray(x.data)) for key, x in arrays.items()]


def arrays_from(parts: Flat) -> dict[str, Any]:
    return {key: np.ndarray(shape, dtype, data) for key, dtype, shape, data in parts}


def users_modules() -> list[ModuleType]:
    """The modules loaded from Python files outside any installation, other than ours."""
    paths = sysconfig.get_paths()
    installed = (
        paths["stdlib"],
        paths["platstdlib"],
        *site.getsitepackages(),
        site.USER_SITE or "?",
    )
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and file.endswith(".py")
        and not file.startswith(installed)
        and name.partition(".")[0] not in ("zoo", "backends", "__main__", "__mp_main__")
        and getattr(module, "__name__", None) == name
    ]
