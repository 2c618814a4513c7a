"""Converts PyTorch and TensorFlow tensors to NumPy arrays, without importing either framework."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.errors import SpaceError, describe


def as_arrays(value: Any) -> Any:
    """The same nesting of dicts, tuples and lists, with an array in place of each tensor."""
    if value is None or isinstance(value, np.ndarray):
        return value
    if isinstance(value, Mapping):
        return {key: as_arrays(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(as_arrays, value))
    if not hasattr(value, "numpy"):
        return value
    try:
        if hasattr(value, "detach"):  # PyTorch's may have a gradient, or be on a GPU
            value = value.detach().cpu()
            value = value.double() if value.is_floating_point() else value
        array = np.asarray(value.numpy())
    except (RuntimeError, TypeError, NotImplementedError) as error:
        raise SpaceError(f"this tensor cannot be read: {describe(error)}. Pass an array.") from None
    return array.astype(float) if array.dtype.name == "bfloat16" else array
