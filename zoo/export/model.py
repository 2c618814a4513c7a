"""The deterministic policy as a graph, found by tracing the code that `predict` runs."""

import json
from typing import Any

import numpy as np

import zoo
from zoo.envs.spaces import tree
from zoo.errors import ZooError
from zoo.export.graph import Graph, Node, fresh
from zoo.export.tracing import Traced
from zoo.seam import Arrays
from zoo.settings.plan import Plan
from zoo.training.policy import Policy

MASK, STATE = "action_mask", "state"
# The options that shape observations outside the model, which its user has to apply.
SHAPING = ("atari", "atari_size", "atari_life_loss", "atari_fire", "frame_stack", "frame_padding")


def traced(policy: Policy, plan: Plan) -> Graph:
    weights = policy.current(policy.algorithm.acting_weights)
    with np.errstate(all="ignore"):  # the example's values do not matter
        graph, other = (_trace(policy, weights, batch, _about(plan)) for batch in (2, 3))
    nodes = graph.nodes()
    for node in nodes:
        if node.op == "unknown":
            raise ZooError(
                f"The policy uses NumPy's {node['what']}, which cannot be exported. Write that "
                "part with the operations that zoo/export/graph.py lists."
            )
    if len(nodes) != len(other.nodes()) or not all(map(_alike, nodes, other.nodes())):
        raise ZooError(
            "The policy builds an array from the batch's size, so it cannot be exported. "
            "Let that array broadcast instead."
        )
    names = {id(weight): name for name, weight in weights.items()}
    for node in nodes:
        if node.op == "constant":
            node.attributes["name"] = names.get(id(node["value"]), "")
    return graph


def _trace(policy: Policy, weights: Arrays, batch: int, about: dict[str, str]) -> Graph:
    observations, actions, algorithm = policy.observations, policy.actions, policy.algorithm
    taken: set[str] = set()  # there is one namespace, and an observation may have a key "action"
    inputs: dict[str, Node] = {}

    def given(name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        x = Traced(np.ones((batch, *shape), dtype), "input")
        inputs[fresh(name, taken)] = x.node
        return x

    raw = {
        key: given(_input_name(path), *observations.fields[key])
        for key, (path, _) in observations.leaves.items()
    }
    arguments = {"obs": tree.assemble(observations.space, iter(inputs))}
    choices = sum(actions.choices)
    if observations.mask_size:
        flags = given(MASK, (choices,), np.int8).astype(bool)
        arguments[MASK] = list(inputs)[-1]
        columns = np.arange(observations.mask_size)  # those past the choices are a Box's bins
        raw["mask"] = flags[:, columns % choices]
        if actions.binned:
            raw["mask"] = np.logical_or(raw["mask"], columns >= choices)

    encoded = policy.encode(raw)
    if size := algorithm.model.state_size:
        encoded["memory"] = given(STATE, (size,), observations.dtype)
        arguments[STATE] = list(inputs)[-1]

    found: dict[str, Any] = policy.infer_with(weights, encoded)
    leaves: list[Any] = actions.decode(algorithm.greedy(found))
    outputs = {
        fresh(".".join(map(str, ("action", *path))), taken): x.node
        for path, x in zip(actions.parts, leaves, strict=True)
    }
    result = tree.assemble(actions.space, iter(outputs))
    if size:
        name = fresh(f"next_{STATE}", taken)
        outputs[name], result = found["memory"].node, (result, name)
    return Graph(inputs, outputs, arguments, result, about)


def _input_name(path: tree.Path) -> str:
    """A Dict's keys get no prefix, so that a batch of observations can be fed in unchanged."""
    by_key = bool(path) and isinstance(path[0], str) and path[0] != ""
    return ".".join(map(str, path if by_key else ("obs", *path)))


def _alike(one: Node, other: Node) -> bool:
    if (one.op, one.shape) != (other.op, other.shape):
        return False
    return one.op != "constant" or np.array_equal(one["value"], other["value"], equal_nan=True)


def _about(plan: Plan) -> dict[str, str]:
    """The model's metadata. Models get shared, so it names no argument, wrapper or path."""
    described = plan.to_json()
    shaping = {key: described["options"][key] for key in SHAPING}
    return {
        "version": zoo.__version__,
        "algorithm": plan.algorithm.rpartition(":")[2],
        "env": plan.env_name.rpartition(":")[2],
        "env_options": json.dumps(shaping),
        **{key: json.dumps(described[key]) for key in ("observation_space", "action_space")},
    }
