"""Loads an adapter, takes it through the trials, and writes down what it did."""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import design
from .handed import Batch, Setup
from .layouts import Layout, Unfit, to_numpy

IMPORT_ALLOWANCE = 4  # importing a framework may take this many timeouts
ACTIVATIONS = ("tanh", "relu", "gelu")
Announce = Callable[[str], None]


def load(file: str, name: str, module_name: str = "") -> Any:
    """The adapter's class. Its file can import its neighbours, as a script can."""
    sys.path.insert(0, os.path.dirname(file))
    module_name = module_name or f"port_{Path(file).stem}"
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec and spec.loader
    found: Any = importlib.util.module_from_spec(spec)
    sys.modules[module_name] = found
    spec.loader.exec_module(found)
    classes = [
        key for key, x in vars(found).items() if isinstance(x, type) and hasattr(x, "update")
    ]
    for part in name.split("."):
        if not hasattr(found, part):
            others = f" Its classes with an update method: {', '.join(classes)}." if classes else ""
            raise Unfit(f"{file} has no {name!r}.{others}")
        found = getattr(found, part)
    return found


def declarations(adapter: Any, algorithm: str) -> dict[str, Any]:
    """The kinds of action that the adapter takes, and the settings that it cannot change."""
    possible = design.ACTIONS[algorithm]
    actions = getattr(adapter, "actions", possible)
    actions = [actions] if isinstance(actions, str) else list(actions)
    if not actions or not set(actions) <= set(possible):
        raise Unfit(f"The adapter's `actions` is {actions}, but {algorithm} takes {possible}.")
    fixed, known = dict(getattr(adapter, "fixed", {})), design.COMMON | design.SETTINGS[algorithm]
    for name, value in fixed.items():
        if name not in known:
            raise Unfit(f"The adapter's `fixed` has {name!r}. Choose from {', '.join(known)}.")
        if not _suits(name, value, known[name]):
            example = ACTIVATIONS if name == "activation" else known[name] or 0.5
            raise Unfit(f"The adapter's `fixed` cannot have {name}={value!r}; try {example}.")
    return {"actions": actions, "fixed": fixed}


def _suits(name: str, value: Any, ours: Any) -> bool:
    if name == "activation":
        return value in ACTIVATIONS
    if isinstance(ours, tuple):
        sizes = isinstance(value, (tuple, list)) and all(_suits("", x, 1) for x in value)
        return sizes and (len(value) > 0 or name == "stream_hidden")
    if type(ours) in (int, bool):
        return type(value) is type(ours) and (value > 0 or value is False)
    if type(value) not in (int, float):
        return value is None and ours is None
    if name in ("learning_rate", "adam_eps", "max_grad_norm"):
        return value > 0
    return value >= 0 or name == "target_entropy"


def observe(adapter: Any, algorithm: str, seed: int, announce: Announce) -> dict[str, Any]:
    """The adapter's declarations, and a record of each trial or None where it does not count."""
    declared = declarations(adapter, algorithm)
    records: list[Any] = []
    read: set[str] = set(declared["fixed"])
    repeated: set[str | None] = set()
    for trial in design.trials(algorithm, seed=seed, **declared):
        record = None
        if trial.needs in read or trial.needs not in trial.settings:
            record = _run(adapter, trial, trial.batches, read, announce)
        if record is None or (trial.needs and trial.needs not in read):
            records.append(None)
            continue
        if algorithm == "sac" and not read & {"noise", "next_noise"}:
            raise Unfit("SAC draws actions: make it use batch.noise and batch.next_noise.")
        if trial.needs in {None, "order", "noise"} - repeated:  # building a port can be slow
            repeated.add(trial.needs)
            _repeat(adapter, trial, record["updates"][:2], announce)
        records.append(record | {"probes": _probe(adapter, trial, announce)})
    if not any(record and record["moved"] for record in records):
        raise Unfit(
            "The weights never changed. Check that update takes an optimiser step, that no warm-up "
            "holds it back, and that the adapter shows the networks that are trained, not copies."
        )
    return {"declared": declared, "records": records}


def _repeat(adapter: Any, trial: design.Trial, first: list[Any], announce: Announce) -> None:
    again = _run(adapter, trial, trial.batches[: len(first)], set(), announce)["updates"]
    if any(np.abs(again[-1][name] - x).max() > 2e-5 for name, x in first[-1].items()):
        raise Unfit(
            f"Two runs of the trial '{trial.name}' gave different weights. The port draws "
            "random numbers of its own, or two of its instances share state. Make it update "
            "on the whole batch, and use batch.noise and batch.order in place of its own draws."
        )


def _build(adapter: Any, trial: design.Trial, read: set[str], announce: Announce) -> Layout:
    announce(f"being built for the trial '{trial.name}'")
    port = adapter(Setup(trial.settings, read))
    if not callable(getattr(port, "update", None)):
        raise Unfit("The adapter has no update method.")
    announce(f"taking the weights of the trial '{trial.name}'")
    layout = Layout(port, trial.shapes)
    layout.write(trial.weights)
    for name, weights in layout.read().items():
        if not np.allclose(weights, trial.weights[name], rtol=0, atol=1e-6):
            raise Unfit(
                f"The weights of {name!r} did not come back as they were set. Check that they "
                "are float32 or better, and that no two networks share a layer."
            )
    return layout


def _run(
    adapter: Any, trial: design.Trial, batches: list[Any], read: set[str], announce: Announce
) -> dict[str, Any]:
    layout, updates = _build(adapter, trial, read, announce), []
    for number, batch in enumerate(batches, 1):
        where = f"update {number} of the trial '{trial.name}'"
        announce(f"in {where}")
        layout.adapter.update(Batch(batch, read))
        updates.append(layout.read())
        for name, weights in updates[-1].items():
            if not np.isfinite(weights).all():
                raise Unfit(f"The weights of {name!r} are NaN or infinite after {where}.")
    trained = [name for name in trial.weights if not name.startswith("target_")]
    moved = any((x[name] != trial.weights[name]).any() for x in updates for name in trained)
    return {"updates": updates, "moved": moved}


def _probe(adapter: Any, trial: design.Trial, announce: Announce) -> dict[str, Any]:
    """What the optional methods give for the first weights and batch."""
    probes: dict[str, Any] = {}
    methods = [
        x for x in ("outputs", "advantages", "gradients") if callable(getattr(adapter, x, 0))
    ]
    for method in methods:
        layout = _build(adapter, trial, set(), announce)
        announce(f"in {method}, in the trial '{trial.name}'")
        found = getattr(layout.adapter, method)(Batch(trial.batches[0], set()))
        if method == "advantages":
            found = {"critic": found}
        if not isinstance(found, Mapping) or not set(found) <= set(trial.shapes):
            raise Unfit(f"{method} must return a dict with some of {', '.join(trial.shapes)}.")
        probes[method] = {
            name: layout.flatten(name, x, method) if method == "gradients" else to_numpy(x).ravel()
            for name, x in found.items()
        }
    return probes


def main(folder: str) -> None:
    """Answer request.json with reply.json. A call that hangs leaves its stack in hung.txt."""
    request = json.loads(Path(folder, "request.json").read_text())
    sys.path[:0] = request["path"]  # the port imports what it would in the caller's process
    hung = Path(folder, "hung.txt").open("w")  # noqa: SIM115 (the watchdog outlives any block)

    def announce(stage: str, allowance: float = 1) -> None:
        Path(folder, "stage.txt").write_text(stage)
        faulthandler.dump_traceback_later(allowance * request["timeout"], exit=True, file=hung)

    try:
        announce("being imported", IMPORT_ALLOWANCE)
        adapter = load(*request["adapter"])
        reply = observe(adapter, request["algorithm"], request["seed"], announce)
    except Unfit as error:
        reply = {"unfit": str(error)}
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = os.path.dirname(__file__), "<"
        theirs = [frame for frame in frames if not frame.filename.startswith(ours)]
        reply = {
            "raised": f"{type(error).__name__}: {error}",
            "stack": traceback.format_list(theirs),
        }
    Path(folder, "reply.json").write_text(json.dumps(reply, default=lambda array: array.tolist()))
    os._exit(0)  # a framework's own shutdown takes seconds, and a stray thread would never end
