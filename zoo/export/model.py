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
from zoo.export.graph import Node
from zoo.export.tracing import Traced
from zoo.training.planning import Recipe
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


def _trace(policy: Policy, batch: int) -> onnx.ModelProto:
    observations, actions, algorithm = policy.observations, policy.actions, policy.algorithm
    taken: list[str] = []
    inputs: dict[Node, onnx.ValueInfoProto] = {}

    def given(name: str, shape: tuple[int, ...], dtype: Any, rows: str = "batch") -> Any:
        x = Traced(np.ones((batch, *shape), dtype), Node("input"))
        inputs[x.node] = graph.described(_fresh([name], taken)[0], x.value, rows)
        return x

    raw = {
        key: given(_input_name(path), *observations.fields[key])
        for key, (path, _) in observations.leaves.items()
    }
    choices = sum(actions.choices)
    if observations.mask_size:
        flags = given(MASK, (choices,), np.int8, "masks").astype(bool)
        columns = np.arange(observations.mask_size)  # those past the choices are a Box's bins
        raw["mask"] = np.logical_or(flags[:, columns % choices], columns >= choices)

    outputs = policy.infer_with(policy.current(algorithm.acting_weights), policy.encode(raw))
    leaves: list[Any] = actions.decode(algorithm.greedy(outputs))
    names = _fresh((".".join(map(str, ("action", *path))) for path in actions.parts), taken)
    model = graph.build(
        inputs,
        {
            Node("Identity", x.node): graph.described(name, x.value)
            for name, x in zip(names, leaves, strict=True)
        },
    )
    if observations.mask_size:  # an input with a default: as in `predict`, all is allowed
        everything = np.ones((1, choices), np.int8)
        default = onnx.numpy_helper.from_array(everything, model.graph.input[-1].name)
        model.graph.initializer.append(default)
    return model


def onnx_model(policy: Policy, recipe: Recipe) -> bytes:
    with np.errstate(all="ignore"):  # the example's values are of no interest
        model = _trace(policy, batch=2)
        if model != _trace(policy, batch=3):
            raise ZooError(
                "The policy builds an array from the batch's size, so it cannot be exported. "
                "Let that array broadcast instead."
            )
    model.producer_name, model.producer_version = "parity-zoo", zoo.__version__
    described = recipe.to_json()
    shaping = ("env_kwargs", "wrappers", "atari", "frame_stack")
    onnx.helper.set_model_props(
        model,
        {
            "algorithm": recipe.algorithm,
            "env": recipe.env_name,
            "env_options": json.dumps({key: described["options"][key] for key in shaping}),
            "observation_space": json.dumps(described["observation_space"]),
            "action_space": json.dumps(described["action_space"]),
        },
    )
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())
