"""The deterministic policy as an ONNX model, found by tracing the code that `predict` runs."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

import zoo
from zoo.envs.spaces import tree
from zoo.errors import ZooError
from zoo.export import graph
from zoo.export.encoder import exporting_once
from zoo.export.graph import Node
from zoo.export.tracing import Traced
from zoo.seam import Arrays
from zoo.settings.plan import Plan
from zoo.training.policy import Policy

MASK = "action_mask"


def _fresh(wanted: Iterable[str], taken: list[str]) -> list[str]:
    """ONNX has one namespace, and an observation may well have a key named "action"."""
    start = len(taken)
    for name in wanted:
        while name in taken:
            name += "_"
        taken.append(name)
    return taken[start:]


def _input_name(path: tree.Path) -> str:
    """A Dict's keys stand alone, so that a batch of observations is the model's feed as it is."""
    by_key = bool(path) and isinstance(path[0], str) and path[0] != ""
    return ".".join(map(str, path if by_key else ("obs", *path)))


def _trace(policy: Policy, weights: Arrays, batch: int) -> onnx.ModelProto:
    observations, actions, algorithm = policy.observations, policy.actions, policy.algorithm
    taken: list[str] = []
    inputs: dict[Node, onnx.ValueInfoProto] = {}

    def given(name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        x = Traced(np.ones((batch, *shape), dtype), Node("input"))
        inputs[x.node] = graph.described(_fresh([name], taken)[0], x.value)
        return x

    raw = {
        key: given(_input_name(path), *observations.fields[key])
        for key, (path, _) in observations.leaves.items()
    }
    choices = sum(actions.choices)
    if observations.mask_size:
        flags = given(MASK, (choices,), np.int8).astype(bool)
        columns = np.arange(observations.mask_size)  # those past the choices are a Box's bins
        raw["mask"] = np.logical_or(flags[:, columns % choices], columns >= choices)

    outputs = policy.infer_with(weights, policy.encode(raw))
    leaves: list[Any] = actions.decode(algorithm.greedy(outputs))
    names = _fresh((".".join(map(str, ("action", *path))) for path in actions.parts), taken)
    return graph.build(
        inputs,
        {
            Node("Identity", x.node): graph.described(name, x.value)
            for name, x in zip(names, leaves, strict=True)
        },
    )


def _without_module(name: str) -> str:
    return name.rpartition(":")[2]


def onnx_model(policy: Policy, plan: Plan) -> bytes:
    weights = policy.current(policy.algorithm.acting_weights)
    with exporting_once(), np.errstate(all="ignore"):  # the example's values are of no interest
        model = _trace(policy, weights, batch=2)
        if model != _trace(policy, weights, batch=3):
            raise ZooError(
                "The policy builds an array from the batch's size, so it cannot be exported. "
                "Let that array broadcast instead."
            )
    model.producer_name, model.producer_version = "parity-zoo", zoo.__version__
    described = plan.to_json()
    # A model is made to be shared, so it names no argument, wrapper or path: those may be private.
    about = {
        "algorithm": _without_module(plan.algorithm),
        "env": _without_module(plan.env_name),
    }
    shaping = {key: described["options"][key] for key in ("atari", "frame_stack")}
    about["env_options"] = json.dumps(shaping)
    about |= {key: json.dumps(described[key]) for key in ("observation_space", "action_space")}
    onnx.helper.set_model_props(model, about)
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())
