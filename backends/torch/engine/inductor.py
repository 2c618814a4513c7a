"""Compiles recorded steps for a CPU. This module is imported only on a cache miss.

Inductor fuses a graph's operations into C++ kernels. It would normally run the C++ compiler once
per kernel, spending most of that time on headers. So we take its generated source and build all of
a step's kernels as one library.

Inductor's interface is private, so the caller must be ready for anything here to raise.
"""

import re
import shlex
import subprocess
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx
from torch._inductor import config, cpu_vec_isa
from torch._inductor.codecache import CppPythonBindingsCodeCache as Bindings
from torch._inductor.compile_fx import compile_fx
from torch._inductor.cpp_builder import CppBuilder, CppTorchDeviceOptions, is_gcc
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.graph import GraphLowering

from backends.common.process import attribute
from backends.torch.engine import products, wrapper
from backends.torch.engine.recording import Recording
from zoo.system.machine import cores

SETTINGS = {
    "cpp.min_chunk_size": 2**17,  # a shorter loop ends before another thread can wake up
    "cpp.use_decompose_tanh": True,  # tanh from one exp, which is faster than the library's
    "fallback_random": True,  # random layers get the same numbers as in eager mode
    "size_asserts": False,
    "alignment_asserts": False,
    "pattern_matcher": False,  # it would undo our rewriting of addmm
    "cpp.descriptive_names": False,  # Python cannot load a module with a very long name
    "aot_inductor.enable_line_tables": False,
    "fx_graph_cache": False,
    "compile_threads": 1,
}
GCC_FLAGS = [
    "-w",  # the headers cause thousands of warnings
    # Without these, Inductor's matmul kernel keeps its sums out of registers, at half the speed.
    "-fno-tree-loop-distribute-patterns",
    "--param=max-completely-peel-times=32",
    "--param=max-completely-peeled-insns=1000",
]
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


class _Generated(BaseException):  # Inductor would wrap an Exception
    """Carries the generated source out of Inductor, before Inductor compiles it."""


def build(recordings: list[Recording], folder: Path, compiler: str) -> list[dict[str, Any]]:
    """For each recording, return its wrapper's source, its kernel names and its library's path."""
    steps, builds = [], []
    with _configured(compiler), ThreadPoolExecutor(cores()) as pool:
        for index, recording in enumerate(recordings):
            parts = wrapper.take_apart(_generated(recording), len(recording.inputs))
            source = folder / f"step{index}.cpp"
            if "small_product" in parts.source:
                parts.kernels["small_product"] = _small_product()
            source.write_text(_one_file(parts.kernels), encoding="utf-8")
            options = CppTorchDeviceOptions(
                vec_isa=cpu_vec_isa.pick_vec_isa(),
                device_type="cpu",
                extra_flags=GCC_FLAGS if is_gcc() else [],
                **Bindings.cpp_compile_command_flags,
            )
            builder = CppBuilder(source.stem, str(source), options, str(folder))
            builds.append(pool.submit(_run, builder.get_command_line()))
            library = builder.get_target_file_path()
            steps.append({"source": parts.source, "kernels": [*parts.kernels], "library": library})
        for running in builds:
            running.result()
    return steps


@contextmanager
def _configured(compiler: str) -> Iterator[None]:
    """Inductor's defaults plus our settings, ignoring the user's: the cache key omits those."""
    entries: dict[str, Any] = config._config  # type: ignore[attr-defined]
    defaults = {name: x.default for name, x in entries.items() if x.alias is None}
    ours = SETTINGS | {"cpp.threads": torch.get_num_threads(), "cpp.cxx": (compiler,)}
    with ExitStack() as held, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        held.enter_context(config.patch(defaults | ours))
        known = {"AVX512": cpu_vec_isa.VecAVX512, "AVX2": cpu_vec_isa.VecAVX2}
        if kind := known.get(torch.backends.cpu.get_cpu_capability()):
            # Inductor would spend seconds on building and loading a probe for each instruction set.
            isa = type(kind.__name__, (kind,), {"__bool__": lambda self: True})()
            held.enter_context(attribute(cpu_vec_isa, "valid_vec_isa_list", lambda: [isa]))
        yield


def _generated(recording: Recording) -> str:
    def stop(source: str) -> None:
        raise _Generated(source)

    module = fx.GraphModule(torch.nn.Module(), recording.graph)
    examples: Any = [*recording.inputs, *recording.state]
    try:
        with attribute(GraphLowering, "save_output_code", stop):
            compile_fx(module, examples, decompositions=select_decomp_table() | products.rewrites())
    except _Generated as generated:
        return str(generated)
    raise RuntimeError("Inductor generated no code")


def _small_product() -> tuple[list[str], str]:
    """Inductor's GEMM micro-kernel, which alone is enough for a matmul that fits in L2 cache."""
    from torch._inductor.codegen import cpp_micro_gemm  # importable only after Inductor has run

    blocking = cpp_micro_gemm.GemmBlocking(4, products.COLUMNS, 1)
    single = torch.float32
    gemm = cpp_micro_gemm.CppMicroGemmFP32Vec("kernel", single, single, single, single, blocking)
    context: Any = SimpleNamespace(assert_function="TORCH_CHECK")
    code = gemm.codegen_define(context).replace("<bool accum,", "<bool accum=false,")
    headers = "#include <torch/csrc/inductor/cpp_prefix.h>\n#include <c10/util/Unroll.h>\n"
    return ["float*"] * 3 + ["int64_t"] * 6, headers + code


def _one_file(kernels: dict[str, tuple[list[str], str]]) -> str:
    """Join the kernels into one C++ file, each bound as a Python module named after the kernel."""
    units = []
    for name, (types, code) in kernels.items():
        parsed = [f"parse_arg<{x.replace('const ', '')}>(args, {n})" for n, x in enumerate(types)]
        binding = Bindings.suffix_template.format(
            arg_len=len(types),
            call_entry_func=Bindings.call_entry_function.format(", ".join(parsed)),
            entry_func="kernel",
            extra_parse_arg="",
        )
        unit = re.sub(r"\bkernel\(", f"{name}(", code + binding)
        units.append(f"namespace of_{name} {{\n{unit.replace('PyInit_kernel', f'PyInit_{name}')}}}")
    text = "\n".join(units)
    return "\n".join([*dict.fromkeys(INCLUDE.findall(text)), INCLUDE.sub("", text)])


def _run(command: str) -> None:
    """Run in a new session. Ctrl-C should stop training at its next step, not kill the compiler."""
    done = subprocess.run(
        shlex.split(command), capture_output=True, text=True, start_new_session=True, check=False
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise RuntimeError(errors[0] if errors else done.stderr or "the C++ compiler failed")
