"""Loads compiled CPU code for recorded steps from the cache, or builds it with Inductor.

torch.compile is not used. It checks hundreds of guards on every call, which takes longer than a
small step does, and needs seconds to start even when its own cache is warm.
"""

import functools
import importlib.machinery
import importlib.util
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from backends.common import cache
from backends.common.process import environment, no_garbage_collection
from backends.torch.engine import products
from backends.torch.engine.recording import Recording

Kernel = Callable[[list[Tensor]], Sequence[Tensor]]

BUILDERS = ("inductor.py", "native.py", "products.py", "wrapper.py")  # hashed into the cache key
SET_BY_INDUCTOR = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"])


def compiler() -> str | None:
    usual = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", usual))


def is_installed() -> bool:
    """Whether a C++ compiler and Python's headers exist. Only a build shows that they work."""
    return bool(compiler()) and Path(sysconfig.get_path("include"), "Python.h").exists()


def key(recordings: list[Recording]) -> str:
    return cache.key(
        [recording.text() for recording in recordings],
        [Path(__file__).with_name(file).read_bytes() for file in BUILDERS],
        (torch.__version__, torch.version.git_version, _version(compiler())),
        (torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()),
        sorted(x for x in os.environ.items() if _changes_inductor(x[0])),
    )


def build(recordings: list[Recording]) -> list[Kernel]:
    entry = zipfile.ZipFile(io.BytesIO(cache.fetch(key(recordings), lambda: _built(recordings))))
    steps = json.loads(entry.read("steps.json"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return [
            _loaded(step, entry.extract(step["library"], folder))(*recording.state)
            for step, recording in zip(steps, recordings, strict=True)
        ]


def _changes_inductor(variable: str) -> bool:
    return variable.startswith("TORCHINDUCTOR_") and variable not in SET_BY_INDUCTOR


@functools.cache
def _version(program: str) -> bytes:
    return subprocess.run([program, "--version"], capture_output=True, check=False).stdout


def _built(recordings: list[Recording]) -> bytes:
    data = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        environment(**dict.fromkeys(SET_BY_INDUCTOR, folder)),
        no_garbage_collection(),
        zipfile.ZipFile(data, "w") as entry,
    ):
        from backends.torch.engine.inductor import build

        steps = build(recordings, Path(folder), str(compiler()))
        for step in steps:
            library = Path(step["library"])
            entry.write(library, library.name)
            step["library"] = library.name
        entry.writestr("steps.json", json.dumps(steps))
    return data.getvalue()


def _loaded(step: dict[str, Any], library: str) -> Callable[..., Kernel]:
    """Load a step and return its `bind`. The library stays loaded after its file is removed."""
    names: dict[str, Any] = {"extern_kernels": torch, "large_product": products.large_product}
    address = torch._C._dynamo.guards._torchinductor_pyobject_tensor_data_ptr  # type: ignore[attr-defined]
    with environment(_TORCHINDUCTOR_PYOBJECT_TENSOR_DATA_PTR=str(address)):
        for name in step["kernels"]:
            loader = importlib.machinery.ExtensionFileLoader(name, library)
            spec = importlib.machinery.ModuleSpec(name, loader, origin=library)
            names[name] = importlib.util.module_from_spec(spec).kernel
            sys.modules.pop(name, None)
    exec(step["source"], names)
    return names["bind"]
