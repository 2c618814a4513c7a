"""Where tensors live: threads, the device, and the trip to and from NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.errors import BackendError
from zoo.options import Options
from zoo.seam import Arrays

Tensors = dict[str, Tensor]


def has_gpu() -> bool:
    return torch.cuda.is_available()


class Runtime:
    def __init__(self, options: Options) -> None:
        if options.device == "cuda" and not has_gpu():
            raise BackendError(
                "device is 'cuda', but PyTorch sees no GPU. Install its CUDA build, or use 'cpu'."
            )
        self.device = torch.device("cuda" if options.device == "cuda" else "cpu")
        self.dtype: torch.dtype = getattr(torch, options.dtype)
        self.float_type = np.dtype(options.dtype)
        self.threads = options.threads or 1

    def tensors(self, arrays: Mapping[str, Any]) -> Tensors:
        """On a CPU these share the arrays' memory."""
        if torch.get_num_threads() != self.threads:  # process-wide, and it changes the rounding
            torch.set_num_threads(self.threads)
        tensors = {}
        for key, value in arrays.items():
            array = np.asarray(value)
            dtype = self.float_type if array.dtype.kind == "f" else None
            tensors[key] = torch.from_numpy(np.asarray(array, dtype, order="C")).to(self.device)
        return tensors

    def arrays(self, tensors: Tensors) -> Arrays:
        return {key: tensor.numpy(force=True) for key, tensor in tensors.items()}
