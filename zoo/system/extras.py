"""Packages that only some features use, each installed by one of our extras."""

import importlib
from types import ModuleType

from zoo.errors import ZooError


def needs(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ZooError(
            f"This needs the package {module}. Run: pip install 'parity-zoo[{extra}]'"
        ) from error
