"""A step as machine code for a CPU.

torch.compile checks hundreds of guards on every call, which takes longer than a small step does.
So the step is traced once, with its backward pass and Adam, and Inductor is given that graph.
Inductor's interface is private, so the caller must be ready for anything here to raise.
"""

import math
import sysconfig
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx

LARGE_PRODUCT = 2**22  # multiplications; below it, oneDNN's set-up costs more than it saves


def is_installed() -> bool:
    """Whether there is a compiler to try. Only a step that it has built proves that it works."""
    from torch._inductor.cpp_builder import get_cpp_compiler

    get_cpp_compiler()
    return Path(sysconfig.get_path("include"), "Python.h").exists()  # the kernels include it


def build(step: Callable[..., list[Tensor]], examples: list[Tensor]) -> Callable[..., Any]:
    from torch._inductor import compile as lower
    from torch.fx.experimental.proxy_tensor import make_fx

    aten = torch.ops.aten
    rewrites: Any = {
        aten.mm.default: _product,
        aten.addmm.default: _affine,
        aten.pow.Scalar: _power,
    }
    graph, memory = _with_state_as_inputs(make_fx(step, rewrites)(*examples))
    settings = {
        "cpp.threads": torch.get_num_threads(),
        "cpp.min_chunk_size": 2**17,  # a shorter loop is done before another thread has woken
        "cpp.use_decompose_tanh": True,  # by one exp, which is quicker than the library's tanh
        "fallback_random": True,  # a layer that draws gets the numbers that it would get plainly
        "size_asserts": False,
        "pattern_matcher": False,  # it would undo `_affine`
    }
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of torch's own deprecations, inside torch
        kernel: Any = lower(graph, [*examples, *memory], settings)
    return lambda inputs: kernel(*inputs, *memory)


def _product(a: Tensor, b: Tensor) -> Any:
    """A product with a single row or column is a loop that fuses with its neighbours.

    A large one goes to oneDNN: the default, MKL, leaves AVX-512 unused on AMD's processors.
    """
    if a.shape[1] == 1:
        return a * b
    if b.shape[1] == 1:
        return (a * b.T).sum(dim=1, keepdim=True)
    if len(a) == 1:
        return (a.T * b).sum(dim=0, keepdim=True)
    if a.dtype == torch.float32 and len(a) * b.numel() >= LARGE_PRODUCT and _has_onednn():
        return torch.ops.zoo.product(a.contiguous(), b)
    return NotImplemented


def _has_onednn() -> bool:
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _onednn_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")


# As an operator of our own, since Inductor would copy both factors before oneDNN's.
if not hasattr(torch.ops.zoo, "product"):  # it outlives a reload of this module
    torch.library.define("zoo::product", "(Tensor a, Tensor b) -> Tensor")
    torch.library.impl("zoo::product", "cpu", _onednn_product)
    torch.library.register_fake("zoo::product", lambda a, b: a.new_empty(len(a), b.shape[1]))


def _affine(bias: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Apart from the product, the bias is added in the same pass as the activation."""
    return a @ b + bias


def _power(base: float, exponent: Tensor) -> Tensor:
    """Inductor keeps the result of an exp, but would work out Adam's beta**t for every weight."""
    return (exponent * math.log(base)).exp()


def _with_state_as_inputs(traced: fx.GraphModule) -> tuple[fx.GraphModule, list[Tensor]]:
    """The trace holds weights as constants. Make each block of memory one input, and them views."""
    graph, aten = traced.graph, torch.ops.aten
    last_input = graph.find_nodes(op="placeholder")[-1]
    blocks: dict[int, tuple[fx.Node, Tensor]] = {}
    for node in graph.find_nodes(op="get_attr"):
        tensor = getattr(traced, str(node.target))
        storage, start = tensor.untyped_storage(), tensor.storage_offset()
        if storage.data_ptr() not in blocks:
            with graph.inserting_after(last_input):
                last_input = graph.placeholder(f"state_{len(blocks)}")
            blocks[storage.data_ptr()] = last_input, tensor.new_empty(0).set_(storage)
        with graph.inserting_before(node):
            block = blocks[storage.data_ptr()][0]
            piece = graph.call_function(
                aten.slice.Tensor, (block, 0, start, start + tensor.numel())
            )
            view = graph.call_function(aten.view.default, (piece, list(tensor.shape)))
        node.replace_all_uses_with(view)
        graph.erase_node(node)
    for node in graph.nodes:
        node.meta.clear()  # the shapes noted while tracing; Inductor works out its own
    graph.set_codegen(fx.graph.CodeGen())
    return fx.GraphModule(torch.nn.Module(), graph), [memory for _, memory in blocks.values()]
