"""A failing trial as safetensors and JSON, and its replay."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm, OffPolicy
from zoo.errors import OptionError, RunError
from zoo.parity.functions import Functions
from zoo.parity.gaps import Packing
from zoo.parity.pair import Pair, Trial
from zoo.parity.results import Result
from zoo.seam import Image, Shapes, part, prefixed
from zoo.settings.options import validate

DESCRIPTION, ARRAYS = "trial.json", "trial.safetensors"
METHODS = ("estimate", "step", "update", "singly", "spec")


def save(directory: Path, pair: Pair, result: Result) -> None:
    trial, algorithm = result.trial, pair.algorithm
    assert trial is not None
    arrays = prefixed("state", pair.packing.unpack(trial.before)) | prefixed("batch", trial.batch)
    description = {
        "algorithm": pair.name,
        "env": result.env,
        "where": result.where,
        "options": algorithm.options.model_dump(mode="json"),
        "shapes": asdict(algorithm.shapes),
        "binned": algorithm.binned,
        "steps": pair.steps,
        "rates": trial.rates,
        "ways": trial.ways,
    }
    directory.mkdir(parents=True)
    save_file({key: np.array(x, order="C") for key, x in arrays.items()}, directory / ARRAYS)
    (directory / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _trusted(directory: Path, saved: str, given: str | None) -> str:
    """The algorithm to import. The saved name is trusted only for a built-in one."""
    if given is None and not registry.is_built_in(saved):
        command = shlex.join(["zoo", "parity", saved, "--replay", str(directory)])
        raise OptionError(
            f"{directory} was saved by {saved!r}, and reading it never imports code. "
            f"If you trust that module, name it: {command}"
        )
    return registry.algorithm_name(given or saved)


def load(directory: Path, name: str | None = None) -> tuple[dict[str, Any], Algorithm[Any], Trial]:
    try:
        data = json.loads((directory / DESCRIPTION).read_text(encoding="utf-8"))
        arrays = load_file(directory / ARRAYS)
        data["algorithm"] = _trusted(directory, data["algorithm"], name)
        kind, sizes = registry.algorithm(data["algorithm"]), data["shapes"]
        images = tuple(Image(**{k: _tuples(x) for k, x in i.items()}) for i in sizes["images"])
        shapes = Shapes(**sizes | {"images": images, "branches": tuple(sizes["branches"])})
        algorithm = kind(validate(kind.options_type, data["options"]), shapes, data["binned"])
        a, b = ((registry.backend_name(x), METHODS[METHODS.index(way)]) for x, way in data["ways"])
        state = Packing(algorithm).pack(part(arrays, "state"))
        about = {key: data[key] for key in ("algorithm", "env", "where", "steps")}
        return about, algorithm, Trial(state, part(arrays, "batch"), data["rates"], (a, b))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise RunError(
            f"{directory} holds no saved parity failure that can be read ({error}). "
            "Give the folder that `zoo parity` named when it failed."
        ) from error


def replay(pair: Pair, trial: Trial, where: str) -> list[Result]:
    """Repeat the trial, then compare each backend with the spec, to show which one is wrong."""
    algorithm, dtype = pair.algorithm, pair.algorithm.options.dtype
    ways = " against ".join(" ".join(way) for way in trial.ways)
    again = Result("replay", ways, dtype, pair.limit, count=1)
    again.judge(pair, trial, where.rpartition(":")[0])

    functions, state = Functions(pair), pair.packing.unpack(trial.before)
    batch, spec = trial.batch, functions.spec
    if trial.ways[0][1] != "step":
        if not isinstance(algorithm, OffPolicy):
            functions.forward("estimate", state, batch, "saved batch")
        steps = algorithm.minibatches(batch, lambda: spec.estimate(algorithm.setup, state, batch))
        batch = next(steps)
    functions.backward(state, batch, trial.rates, "saved batch")
    step = Result("update", "one step", dtype, pair.limit, count=1)
    for backend in pair.remotes:
        by_spec = Trial(trial.before, batch, trial.rates, ((backend, "step"), (backend, "spec")))
        step.judge(pair, by_spec, f"{backend}, saved batch")
    return [again, *functions.results, step]
