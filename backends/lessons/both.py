"""What every lesson starts from: both frameworks, and a way to print how far apart they are."""

from typing import Any

import numpy as np
import torch
import torch._dynamo  # loads Triton, if there is one: loaded after TensorFlow, it can crash

from backends.tensorflow import keras  # on TensorFlow, whatever keras.json says

# isort: split
import tensorflow as tf

__all__ = ["keras", "np", "show", "tf", "torch"]


def show(label: str, ours: Any, theirs: Any) -> None:
    a, b = (np.asarray(x.detach() if torch.is_tensor(x) else x, np.float64) for x in (ours, theirs))
    print(f"{label}: gap {np.abs(a - b).max():.1e}")
