"""Matches the weights of two encoder classes: by name, or else by order and shape.

Both backends list their weights in order of use, with the same layout and name suffixes. Only
attention is stored differently, so it is matched as the four dense layers that it contains.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from zoo.errors import OptionError
from zoo.seam import Array, Arrays, part, prefixed

ROLES = ("weight", "bias", "running_mean", "running_var")
PROJECTIONS = ("query_dense", "key_dense", "value_dense")


@dataclass(frozen=True)
class Piece:
    name: str  # the weight that this piece is all or part of
    view: Callable[[Array], Array] = lambda x: x


Pairs = list[tuple[Piece, Piece]]


def _pieces(name: str, x: Array) -> list[tuple[str, str, Piece]]:
    """Split a weight into (layer, role, piece) entries: three for a fused attention projection."""
    layer, _, role = name.rpartition(".")
    last = layer.rpartition(".")[2]
    if role in ("in_proj_weight", "in_proj_bias"):

        def third(index: int) -> Piece:
            return Piece(name, lambda x: np.split(x, 3, axis=-1)[index])

        role = role.removeprefix("in_proj_")
        return [(f"{layer}.{key}", role, third(i)) for i, key in enumerate(PROJECTIONS)]
    if role in ("q_proj_weight", "k_proj_weight", "v_proj_weight"):
        return [(f"{layer}.{PROJECTIONS['qkv'.index(role[0])]}", "weight", Piece(name))]
    if last in (*PROJECTIONS, "output_dense") and role in ROLES:  # Keras has an axis for the heads
        rows = (len(x), -1) if last in PROJECTIONS else (-1, x.shape[-1])
        return [(layer, role, Piece(name, lambda x: x.reshape(rows if role == "weight" else -1)))]
    return [(layer, role, Piece(name)) if role in ROLES else (name, "", Piece(name))]


def _layers(weights: Arrays) -> list[tuple[list[object], list[Piece]]]:
    """Each layer's roles and shapes, and its pieces."""
    layers: dict[str, dict[str, Piece]] = {}
    for name, x in weights.items():
        for layer, role, piece in _pieces(name, x):
            layers.setdefault(layer, {})[role] = piece
    found = []
    for roles in layers.values():
        ordered = sorted(roles.items())
        form: list[object] = [
            (role, each.view(weights[each.name]).shape, weights[each.name].dtype.kind == "f")
            for role, each in ordered
        ]
        found.append((form, [piece for _, piece in ordered]))
    return found


def match(given: Arrays, own: Arrays, whose: tuple[str, str]) -> Pairs:
    """Pair `given` with `own`. Non-float weights, like batch norm's batch count, need no match."""
    alike = [name for name, x in own.items() if name in given and given[name].shape == x.shape]
    others = [x for weights in (given, own) for name, x in weights.items() if name not in alike]
    if not any(x.dtype.kind == "f" for x in others):
        return [(Piece(name), Piece(name)) for name in alike]
    spare, lacking, pairs = _layers(given), [], Pairs()
    for form, pieces in _layers(own):
        index = next((i for i, (other, _) in enumerate(spare) if other == form), None)
        if index is None:
            lacking += pieces
        else:
            pairs += zip(spare.pop(index)[1], pieces, strict=True)
    left = [piece for _, pieces in spare for piece in pieces]
    problems = []
    for pieces, weights, owner in ((left, given, whose[0]), (lacking, own, whose[1])):
        names = dict.fromkeys(x.name for x in pieces if weights[x.name].dtype.kind == "f")
        if listed := [f"{name} {weights[name].shape}" for name in names]:
            more = f" and {len(listed) - 4} more" if len(listed) > 4 else ""
            problems.append(f"in {owner}, {', '.join(listed[:4])}{more}")
    if problems:
        raise OptionError(
            f"Some weights have no counterpart: {'; '.join(problems)}. Give both the same layers, "
            "with the same encoder_kwargs."
        )
    return pairs


def carried(pairs: Pairs, given: Arrays, start: Arrays) -> Arrays:
    """A copy of `start`, with each paired weight replaced by its counterpart in `given`."""
    result = {name: np.array(x, order="C") for name, x in start.items()}
    for source, place in pairs:
        if source.name in given and place.name in result:
            place.view(result[place.name])[...] = source.view(given[source.name])
    return result


def translated(given: Arrays, start: Arrays, pairs: Callable[[Arrays, Arrays], Pairs]) -> Arrays:
    """The state `given`, with each user encoder's weights renamed and laid out as in `start`."""
    result = {name: x for name, x in given.items() if ".own." not in name}
    places = [name.partition(".own.")[0] for name in [*start, *given] if ".own." in name]
    for place in dict.fromkeys(places):
        theirs, ours = part(given, f"{place}.own"), part(start, f"{place}.own")
        result |= prefixed(f"{place}.own", carried(pairs(theirs, ours), theirs, ours))
    return result
