"""Which layers precision="mixed" computes in bfloat16, and whether this machine can."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

from backends.common.process import processor
from zoo.errors import ZooWarning

NARROWEST = (
    128  # inputs and outputs; in a narrower dense layer, converting costs more than it saves
)
# Layers kept in float32. A value needs more than bfloat16's three digits, and a recurrent state
# would accumulate rounding errors.
EXACT = ("head", "recurrent")


def processor_has_bfloat16() -> bool:
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & set(" ".join(processor()).split()))


def mixed_layers(
    layers: Collection[Any], width: Callable[[Any], float], supported: bool
) -> list[Any]:
    """The layers to compute in bfloat16. If there are none, warn.

    `width` gives min(inputs, outputs) for a dense layer, infinity for a convolution, and 0 for any
    other layer.
    """
    exact = {id(getattr(layer, name, None)) for layer in layers for name in EXACT}
    mixed = [layer for layer in layers if width(layer) >= NARROWEST and id(layer) not in exact]
    if not supported:
        reason = "this device has no bfloat16 instructions"
    elif not mixed:
        reason = f"no layer is a convolution or has {NARROWEST} or more inputs and outputs"
    else:
        return mixed
    message = f"precision is 'mixed', but {reason}. The run computes in float32."
    warnings.warn(message, ZooWarning, stacklevel=2)
    return []
