"""Layers shared by the algorithms. Initial weights are loaded later."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from backends.torch.engine.own import Harness
from backends.torch.engine.runtime import Tensors
from zoo.seam import Image, Setup
from zoo.settings.options import Options

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": F.relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "elu": F.elu,
    "leaky_relu": F.leaky_relu,
}


class MLP(nn.Module):
    """Hidden layers, then a linear head unless `outputs` is None."""

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        outputs: int | None,
        options: Options,
        activation: str | None = None,
    ) -> None:
        super().__init__()
        sizes = [inputs, *widths]
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        normalised = widths if options.layer_norm else ()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in normalised)  # eps 1e-5
        self.head = None if outputs is None else nn.Linear(sizes[-1], outputs)
        self.activation = ACTIVATIONS[activation or options.activation]

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.hidden):
            x = layer(x)
            x = self.activation(self.norms[index](x) if self.norms else x)
        return x if self.head is None else self.head(x)


class CNN(nn.Module):
    """uint8 [B, H, W, C] -> [B, features]."""

    def __init__(self, image: Image, options: Options) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(channels, filters, kernel, stride)
            for channels, (filters, kernel, stride) in zip(image.channels, image.convs, strict=True)
        )
        self.dense = nn.Linear(image.flat_size, image.features)
        self.norm = nn.LayerNorm(image.features) if options.layer_norm else None
        self.divisor = image.divisor

    def forward(self, pixels: Tensor) -> Tensor:
        # Convolutions index [B, C, H, W]. Both permutes are views: memory stays channels last.
        x = pixels.permute(0, 3, 1, 2).to(self.dense.weight.dtype) / self.divisor
        for conv in self.convs:
            x = F.relu(conv(x))
        x = self.dense(x.permute(0, 2, 3, 1).flatten(1))
        return F.relu(x if self.norm is None else self.norm(x))


class Encoder(nn.Module):
    """Concatenates the vector (optionally batch-normalised) and each image's features.

    A user-defined encoder replaces both. It is in training mode only while gradients are being
    recorded, so never for acting, advantages or targets.
    """

    def __init__(self, setup: Setup[Options], batch_norm: bool = False) -> None:
        super().__init__()
        shapes = setup.shapes
        self.features = shapes.features
        self.harness = None
        if shapes.own:
            self.harness = Harness(shapes.own.blueprint, shapes.own.blueprint.seed)
            self.own = self.harness.module
            return
        # The defaults are the spec's: eps 1e-5, momentum 0.1, an unbiased running variance.
        self.norm = nn.BatchNorm1d(shapes.vector) if batch_norm and shapes.vector else None
        self.images = nn.ModuleList(CNN(image, setup.options) for image in shapes.images)

    def forward(self, obs: Tensors) -> Tensor:
        if self.harness:
            return self.harness(obs, self.training and torch.is_grad_enabled())
        parts = []
        if "vector" in obs:
            parts.append(obs["vector"] if self.norm is None else self.norm(obs["vector"]))
        for index, cnn in enumerate(self.images):
            parts.append(cnn(obs[f"image{index}"]))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
