"""Weights by backend-independent name and layout: dense [in, out], convolution [H, W, in, out]."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from backends.torch.engine.runtime import Tensors
from zoo.seam import Array

Axes = tuple[int, ...]
CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d


def variables(model: nn.Module) -> Tensors:
    """Weights, batch-norm statistics and the user's own buffers, named by their attribute paths."""
    statistics = {k: x for k, x in model.named_buffers() if "running_" in k or ".own." in k}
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


def own_layouts(module: nn.Module) -> dict[str, Axes]:
    """Each tensor's permutation to the canonical layout. In a user's module, rank is not enough."""
    layouts = {}
    for name, x in [*module.named_parameters(), *module.named_buffers()]:
        layer, axes = module.get_submodule(name.rpartition(".")[0]), tuple(range(x.ndim))
        is_product = isinstance(layer, (nn.Linear, nn.MultiheadAttention, *CONVOLUTIONS))
        is_kernel = is_product and name.endswith("weight") and x.ndim > 1
        layouts[name] = (*axes[2:], 1, 0) if is_kernel else axes
    return layouts


def layouts(model: nn.Module) -> dict[str, Axes]:
    """The permutations for the user's encoder, its target copy and its Adam moments."""
    own = {name: axes for name, axes in own_layouts(model).items() if ".own." in name}
    prefixes = "", "target.", "adam.m.", "adam.v."
    return {prefix + name: axes for prefix in prefixes for name, axes in own.items()}


def canonical(tensor: Tensor, axes: Axes | None = None) -> Tensor:
    """A view in the canonical layout. torch has dense [out, in] and convolution [out, in, H, W]."""
    if axes is not None:
        return tensor.permute(axes)
    if tensor.ndim == 4:
        return tensor.permute(2, 3, 1, 0)
    return tensor.T if tensor.ndim == 2 else tensor


def read(tensor: Tensor, axes: Axes | None = None) -> Array:
    return canonical(tensor.detach(), axes).numpy(force=True)


def write(tensor: Tensor, array: Array, axes: Axes | None = None) -> None:
    canonical(tensor.detach(), axes).copy_(torch.from_numpy(np.array(array)))
