"""Rewrites a traced policy in the types and operations that LiteRT has built in.

LiteRT has no float64 arithmetic, and in float32 only standardisation needs care. It divides
x - mean by a standard deviation that may be far smaller than the rounding error of either term:
the deviation is nearly zero for a feature that was constant in training.
"""

import numpy as np

from zoo.errors import ZooError
from zoo.export.graph import Graph, Node, constant
from zoo.seam import Array

TYPES = {
    "float16": "float32",
    "float64": "float32",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
}
LARGEST = float(np.finfo(np.float32).max)
LEAST_DIVISOR = 1e-30  # its reciprocal is finite too
CONSTANT_BELOW = 1e-10  # deviation / |mean| of a feature that was constant
WORST_ROUNDING = 1e-3  # an observation's rounding error, in standard deviations


def for_litert(graph: Graph) -> Graph:
    def rule(node: Node, new: dict[Node, Node]) -> Node:
        inputs, dtype = [new[x] for x in node.inputs], TYPES.get(node.dtype.name, node.dtype)
        if node.op == "constant":
            value = node["value"]
            value = _single(value) if dtype == "float32" else value.astype(dtype)
            return constant(value, node["name"])
        if node.op == "divide" and node.dtype == np.float64 and _is_by_vector(node):
            centred, deviation = node.inputs
            if centred.op == "subtract" and _is_by_vector(centred):
                x, mean = centred.inputs
                return _standardised(x, mean["value"], deviation["value"], new)
        # Keras writes these two with operations that LiteRT lacks: BiasAdd on integers, and a
        # sign-bit test on floats.
        if node.op == "add" and node.dtype.kind == "i" and inputs[1].op == "constant":
            negated = constant(np.asarray(-inputs[1]["value"]))
            return Node("subtract", [inputs[0], negated], node.shape, dtype)
        if node.op == "argmax":
            return node.on([_is_greatest(inputs[0], node["axis"])])
        return node.on(inputs, dtype)

    return graph.rewritten(rule)


def _is_greatest(x: Node, axis: int) -> Node:
    shape = [None, *x.shape]
    shape[axis] = 1
    greatest = Node("max", [x], filter(None, shape), x.dtype, axis=axis, keepdims=True)
    return Node("cast", [Node("equal", [x, greatest], x.shape, bool)], x.shape, np.int32)


def _single(x: Array) -> Array:
    return np.asarray(np.clip(x.astype(np.float64), -LARGEST, LARGEST), np.float32)


def _is_by_vector(node: Node) -> bool:
    other = node.inputs[1]
    return other.op == "constant" and len(other.shape) == 1 and other.shape == node.shape


def _standardised(x: Node, mean: Array, deviation: Array, new: dict[Node, Node]) -> Node:
    """(x - mean) / deviation, applied to the raw inputs before any rounding."""
    if x.op == "concatenate":
        ends = np.cumsum([part.shape[0] for part in x.inputs])[:-1]
        parts = zip(x.inputs, np.split(mean, ends), np.split(deviation, ends), strict=True)
        return x.on([_standardised(*part, new) for part in parts], np.float32)
    if x.op == "divide" and x.inputs[1].op == "constant":  # bytes
        divisor = x.inputs[1]["value"]
        return _standardised(x.inputs[0], mean * divisor, deviation * divisor, new)
    if x.op == "cast" and x.inputs[0].op == "concatenate":
        return _standardised(x.inputs[0], mean, deviation, new)

    source = x
    while source.op in ("cast", "reshape"):
        source = source.inputs[0]
    is_exact, leading = np.can_cast(source.dtype, np.float32), _single(mean)
    is_constant = deviation <= np.maximum(CONSTANT_BELOW * np.abs(mean), LEAST_DIVISOR)
    if source.dtype.kind != "f":
        is_exact |= bool((np.abs(mean) + 10 * deviation < 2**24).all())
    if not is_exact:
        _refuse_lost_digits(mean[~is_constant], deviation[~is_constant])

    def apply(op: str, node: Node, value: Array) -> Node:
        return Node(op, [node, constant(_single(value))], x.shape, np.float32)

    deviation = np.maximum(deviation, LEAST_DIVISOR)
    result = apply("divide", apply("subtract", new[x], leading), deviation)
    # Correct for the mean's rounding only if the input is exact, and not itself rounded.
    return apply("subtract", result, (mean - leading) / deviation) if is_exact else result


def _refuse_lost_digits(mean: Array, deviation: Array) -> None:
    rounding = np.abs(np.spacing(_single(mean))) / deviation
    if rounding.max(initial=0) > WORST_ROUNDING:
        at = rounding.argmax()
        raise ZooError(
            f"LiteRT computes in float32, which cannot hold an observation that varies by "
            f"{deviation[at]:.3g} around {mean[at]:.9g}. Use another format, or subtract that "
            "offset in the environment and train again."
        )
