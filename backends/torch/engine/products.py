"""Matrix multiplications that are faster than PyTorch's defaults, for compiled steps and acting."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

LARGE_PRODUCT = 2**21  # multiplications; below it, oneDNN's set-up costs more than it saves
LARGEST_SMALL_PRODUCT = 2**22
WIDE = 2**15  # weights in a layer
COLUMNS = 64  # the small-matmul kernel processes this many columns at once


def rewrites() -> dict[Any, Any]:
    """Decompositions for Inductor. Our operators are placeholders, which `wrapper` replaces.

    With oneDNN's own operator in the graph, Inductor would copy both operands first.
    """
    aten = torch.ops.aten
    for name, more in {"small_product": ", int m, int n, int k", "large_product": ""}.items():
        if not hasattr(torch.ops.zoo, name):  # it stays registered if this module is reloaded
            torch.library.define(f"zoo::{name}", f"(Tensor a, Tensor b{more}) -> Tensor")
            torch.library.register_fake(
                f"zoo::{name}", lambda a, b, *sizes: a.new_empty(len(a), b.shape[1])
            )
    return {aten.mm.default: _product, aten.addmm.default: _affine, aten.pow.Scalar: _power}


def _product(a: Tensor, b: Tensor) -> Any:
    """Rewrite a matmul. With a single row or column, it becomes a loop that Inductor can fuse.

    Other matmuls avoid MKL where possible, since MKL does not use AVX-512 on AMD processors.
    """
    (m, k), n = a.shape, b.shape[1]
    if k == 1:
        return a * b
    if n == 1:
        return (a * b.T).sum(dim=1, keepdim=True)
    if m == 1:
        return (a.T * b).sum(dim=0, keepdim=True)
    if a.dtype != torch.float32 or not _has_avx512():
        return NotImplemented
    if m * n * k <= LARGEST_SMALL_PRODUCT:
        if n % COLUMNS == 0:
            return torch.ops.zoo.small_product(a.contiguous(), b.contiguous(), m, n, k)
        if m % COLUMNS == 0 and a.T.is_contiguous():  # the gradient of a first layer's weights
            return _product(b.T, a.T).T.contiguous()
    if m * n * k >= LARGE_PRODUCT and _has_onednn():
        return torch.ops.zoo.large_product(a.contiguous(), b)
    return NotImplemented


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def _has_onednn() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise")


def wide_layers(modules: Iterable[nn.Module]) -> list[nn.Module]:
    """The dense layers for which `linear` may be faster than their own forward."""
    weights = {x: x.weight for x in modules if type(x) is nn.Linear}
    wide = [x for x, w in weights.items() if w.is_cpu and w.dtype == torch.float32]
    return (
        [x for x in wide if weights[x].numel() >= WIDE] if _has_avx512() and _has_onednn() else []
    )


def linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """The layer's output, with no gradient."""
    if x.ndim != 2 or len(x) * layer.weight.numel() < LARGE_PRODUCT // 2:
        return nn.Linear.forward(layer, x)
    product = torch.ops.mkldnn._linear_pointwise.default
    return product(x.contiguous(), layer.weight, layer.bias, "none", [], "")


def large_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(a, b.T, None, "none", [], "")


def _affine(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    """Split addmm into a matmul and an add, so that the add fuses with the activation."""
    return torch.mm(a, b) + bias if beta == alpha == 1 else NotImplemented


def _power(base: float, exponent: Tensor) -> Any:
    """Write base**x as an exp, which Inductor stores. It would redo Adam's beta**t per weight."""
    return (exponent * math.log(base)).exp() if base > 0 else NotImplemented
