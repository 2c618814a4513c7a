"""The model formats: which one a path means, what it needs, and how it is written."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.algorithms import registry
from zoo.envs.randomness import PrivateGlobals
from zoo.errors import OptionError, ZooError, suggest
from zoo.export.failure import first_line
from zoo.export.folder import saved_model_folder
from zoo.export.graph import Graph
from zoo.export.layers import with_layers
from zoo.export.litert import for_litert
from zoo.export.model import traced
from zoo.settings.plan import Plan
from zoo.system.extras import needs
from zoo.system.files import writing, written_whole
from zoo.training.policy import Policy

# Each format's name is its suffix too. The value is the backend that writes it.
FORMATS = {
    "onnx": None,
    "pt2": "torch",
    "keras": "tensorflow",
    "savedmodel": "tensorflow",
    "tflite": "tensorflow",
}
NEED_THEIR_SUFFIX = ("pt2", "keras")  # their frameworks' loaders expect the suffix


def format_of(path: Path, format: str | None = None) -> str:
    implied = path.suffix.lower().removeprefix(".")
    if format is None:
        if implied not in FORMATS:
            raise OptionError(
                f"Name a file that ends in .onnx, .pt2, .keras or .tflite, not {str(path)!r}. "
                "For a SavedModel, which is a folder, set format to savedmodel."
            )
        return implied
    name = str(format).lower()
    if name not in FORMATS:
        raise OptionError(
            f"Unknown format {format!r}.{suggest(name, FORMATS)} Choose from {', '.join(FORMATS)}."
        )
    if implied != name and (implied in FORMATS or name in NEED_THEIR_SUFFIX):
        raise OptionError(f"The format is {name}, so end the name in .{name}, not {str(path)!r}.")
    if implied != name and name != "savedmodel" and os.path.lexists(path):
        raise OptionError(
            f"{path} exists, and its name does not say that it is a model, so it is not replaced. "
            f"Remove it, or end the name in .{name}."
        )
    return name


def export(policy: Policy, plan: Plan, path: Path, format: str | None = None) -> None:
    name = format_of(path, format)
    with _exporting(plan, FORMATS[name], name):
        write, graph = _writer(name), traced(policy, plan)
        if name == "tflite":
            graph = for_litert(graph)
        if name != "onnx":
            graph = with_layers(graph)
        is_folder = name == "savedmodel"
        place = saved_model_folder(path) if is_folder else written_whole(path, path.suffix.lower())
        with place as unfinished, writing(path):
            write(graph, unfinished)


def native_model(policy: Policy, plan: Plan, backend: str) -> Any:
    """The policy as an nn.Module or a keras.Model that holds nothing of this package."""
    with _exporting(plan, backend, f"a {registry.TITLES[backend]} model"):
        return registry.exporter(backend).model(with_layers(traced(policy, plan)))


def _writer(name: str) -> Callable[[Graph, Path], None]:
    if backend := FORMATS[name]:
        return getattr(registry.exporter(backend), f"write_{name}")
    needs("onnx", "onnx")
    from zoo.export.to_onnx import write_onnx

    return write_onnx


@contextmanager
def _exporting(plan: Plan, backend: str | None, target: str) -> Iterator[None]:
    """Preserves the global RNG state, and reports when the user's encoder blocks the export."""
    has_encoder, title = plan.options.encoder is not None, registry.TITLES[plan.backend]
    possible = [name for name, writer in FORMATS.items() if writer in (None, plan.backend)]
    if has_encoder and backend not in (None, plan.backend):
        raise OptionError(
            f"This policy's encoder is {title} code, so it cannot be exported as {target}. Choose "
            f"from {', '.join(possible)}, or load the run with the {backend} backend and an "
            "encoder written for that."
        )
    try:
        with PrivateGlobals(0, numpy=False):  # importing a framework draws from `random`
            yield
    except Exception as error:
        if isinstance(error, ZooError) or not has_encoder:
            raise
        raise ZooError(
            f"This policy's encoder cannot be exported as {target}: {title}'s exporter raised "
            f"{first_line(error)}. Change that operation, or try another of {', '.join(possible)}."
        ) from error
