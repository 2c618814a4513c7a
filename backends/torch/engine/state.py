"""Canonical names and layout: dense [in, out], convolution [H, W, in, out]."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from backends.torch.engine.runtime import Tensors
from zoo.seam import Array


def variables(model: nn.Module) -> Tensors:
    """Weights and batch-norm statistics, named by their attribute paths."""
    statistics = {name: x for name, x in model.named_buffers() if "running_" in name}
    return dict(model.named_parameters()) | statistics


def trainable(model: nn.Module, *prefixes: str) -> Tensors:
    """The unfrozen weights whose names start with any of the prefixes; by default, all."""
    free = {name: w for name, w in model.named_parameters() if w.requires_grad}
    return {name: w for name, w in free.items() if name.startswith(prefixes or "")}


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten(vector: Tensor, like: Tensors) -> Tensors:
    pieces = vector.split([tensor.numel() for tensor in like.values()])
    return {key: x.view(like[key].shape) for key, x in zip(like, pieces, strict=True)}


def canonical(tensor: Tensor) -> Tensor:
    """A view of it: torch keeps dense [out, in] and convolution [out, in, H, W]."""
    if tensor.ndim == 4:
        return tensor.permute(2, 3, 1, 0)
    return tensor.T if tensor.ndim == 2 else tensor


def read(tensor: Tensor) -> Array:
    return canonical(tensor.detach()).numpy(force=True)


def write(tensor: Tensor, array: Array) -> None:
    canonical(tensor.detach()).copy_(torch.from_numpy(np.array(array)))
