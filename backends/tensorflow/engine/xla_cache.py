"""Stores XLA's compiled CPU code in the user's cache.

XLA has its own cache folder, but it ignores processor type, versions, corruption and size. So XLA
gets a temporary folder per process, which holds a file only while it is copied to or from our
cache. XLA loads a file only if it holds the same program that it was asked to compile.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tensorflow as tf

from backends.common import cache
from backends.common.process import environment

_folders: list[tempfile.TemporaryDirectory[str]] = []  # XLA's cache folder, removed at exit


class _NotSavedError(Exception):
    """TensorFlow had read its flags before we could set them."""


def switch_on() -> None:
    """Set XLA's cache folder, unless the user has. TensorFlow reads its flags once per process."""
    theirs = os.environ.get("TF_XLA_FLAGS", "")
    names_a_file = theirs.strip() and not theirs.strip().startswith("--")
    if _folders or "persistent_cache" in theirs or names_a_file:
        return
    with suppress(OSError, ImportError, AttributeError):
        from tensorflow.python import pywrap_tfe

        _folders.append(tempfile.TemporaryDirectory(prefix="zoo-xla-"))
        folder = f'--tf_xla_persistent_cache_directory="{_folders[0].name}"'
        flags = f"{theirs} {folder} --tf_xla_persistent_cache_device_types=CPU"
        with environment(TF_XLA_FLAGS=flags):
            pywrap_tfe.TF_GetXlaConstantFoldingDisabled()  # reading any flag parses them all


def compile_through_cache(traced: Any, first_call: Callable[[], Any]) -> None:
    """`first_call` makes XLA compile the traced function, or load it."""
    if not _folders:
        return
    folder = Path(_folders[0].name)

    def build() -> bytes:
        before = set(folder.iterdir())
        first_call()
        if len(new := set(folder.iterdir()) - before) != 1:
            raise _NotSavedError
        path = new.pop()
        return path.name.encode() + b"\n" + path.read_bytes()

    with suppress(_NotSavedError):
        name, _, code = cache.fetch(_key(traced), build).partition(b"\n")
        path = folder / name.decode()
        try:
            if not path.exists():
                path.write_bytes(code)
                first_call()
        finally:
            path.unlink(missing_ok=True)


def _key(traced: Any) -> str:
    graph = traced.graph.as_graph_def()
    functions = sorted(x.SerializeToString(deterministic=True) for x in graph.library.function)
    graph.ClearField("library")  # its order varies
    return cache.key(
        (traced.name, graph.SerializeToString(deterministic=True), functions),
        (tf.version.VERSION, tf.version.GIT_VERSION),
        tf.config.threading.get_intra_op_parallelism_threads(),
        [os.environ.get(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS")],
    )
