"""Mixed precision: some layers multiply in bfloat16, with float32 inputs and outputs.

torch.autocast would also round the output heads and everything computed from them, such as values.
"""

import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from backends.common import precision


def mixed_layers(modules: Iterable[nn.Module], device: torch.device) -> list[nn.Module]:
    if device.type == "cuda":
        supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        supported = precision.processor_has_bfloat16()
    return precision.mixed_layers(list(modules), _width, supported)


def _width(layer: nn.Module) -> float:
    if type(layer) is nn.Linear:
        return min(layer.in_features, layer.out_features)
    return math.inf if type(layer) is nn.Conv2d else 0


def forward(layer: nn.Linear | nn.Conv2d, x: Tensor) -> Tensor:
    x, weight = x.bfloat16(), layer.weight.bfloat16()
    bias: Tensor | None = layer.bias
    if isinstance(layer, nn.Linear):
        y = F.linear(x, weight)
    else:
        y = layer._conv_forward(x, weight, None)
        bias = None if bias is None else bias[:, None, None]
    return y.float() if bias is None else y.float() + bias
