"""Seeded states and batches for any algorithm: ordinary cases and edge cases."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.algorithms import exploration
from zoo.algorithms.base import Algorithm, OffPolicy, OnPolicy
from zoo.errors import OptionError
from zoo.seam import Arrays, Rates, prefixed
from zoo.settings.options import validate
from zoo.settings.streams import Streams, stream
from zoo.specs.returns import flatten_time

LARGEST_LOSS = 1e15


@dataclass(frozen=True)
class Edge:
    """How a case departs from the ordinary."""

    terminated: float = 0.15  # the share of such steps
    truncated: float = 0.15
    reward: float = 1.0  # standard deviation
    drift: float = 0.1  # how far the policy has moved since it acted, which makes PPO clip
    noise: float = 2.0  # multiplies an algorithm's own noise, so that some is clipped
    heads: str = "random"
    rows: int = 8
    smooth: bool = True  # whether the losses have a gradient here
    fresh: bool = False  # Adam has taken no step


EDGES = {
    "random": Edge(),
    "first step": Edge(fresh=True),
    "all terminal": Edge(terminated=1.0),
    "all truncated": Edge(terminated=0.0, truncated=1.0),
    "constant advantages": Edge(terminated=1.0, reward=0.0, drift=0.0, heads="flat value"),
    "ties": Edge(heads="zero", drift=0.0, smooth=False),
    "saturated tanh": Edge(heads="saturated", drift=0.0),
    "huge logits": Edge(heads="huge", drift=0.0),
    "one sample": Edge(rows=1),
    "clipping active": Edge(reward=100.0, drift=0.3, noise=10.0),
    "clipping inactive": Edge(reward=0.01, drift=0.0, noise=0.1, heads="small"),
}


@dataclass(frozen=True)
class Case:
    """Every number is exactly representable in the algorithm's dtype, and stored as float64."""

    state: Arrays
    batch: Arrays  # for a whole update
    minibatches: list[Arrays]
    obs: Arrays
    rates: Rates


def resized(algorithm: Algorithm[Any], rows: int) -> Algorithm[Any]:
    """The same networks and losses on batches of `rows`, or the fewest that it allows.

    The sizes are powers of two, so that the mean of a constant is exact: standardising would
    amplify its rounding error to the size of a real advantage.
    """
    sizes = {"batch_size": rows}
    if isinstance(algorithm, OnPolicy):
        sizes |= {"n_steps": rows, "n_envs": min(rows, 2)}
    if (length := getattr(algorithm.options, "sequence_steps", 1)) > 1:  # learners fix this length
        whole = length * math.ceil(rows / length)
        sizes |= {"batch_size": whole, "n_steps": whole, "sequence_length": length}
    own = dict(algorithm.options)
    try:
        options = validate(type(algorithm.options), {k: sizes.get(k, x) for k, x in own.items()})
    except OptionError:
        if rows >= algorithm.minibatch_size():
            return algorithm
        return resized(algorithm, 2 * rows)
    return type(algorithm)(options, algorithm.shapes, algorithm.binned)


def make(algorithm: Algorithm[Any], name: str) -> Case:
    edge, rng = EDGES[name], stream(algorithm.options.seed, f"parity state, {name}")
    state = _state(algorithm, edge, rng)
    weights = algorithm.model.weights
    heads = [key for key in algorithm.trained if weights[key].role == "head"]
    biases = [key for key in algorithm.trained if len(weights[key].shape) == 1]

    def build(state: Arrays) -> Case:
        return _case(algorithm, edge, state, stream(algorithm.options.seed, f"parity, {name}"))

    if edge.heads in ("zero", "small"):
        state |= {key: state[key] * (0.01 if edge.heads == "small" else 0.0) for key in heads}
    elif edge.heads == "flat value":
        for key in set(heads) - set(algorithm.acting_weights):
            state[key] = np.full_like(state[key], 0.5 if key in biases else 0.0)
    elif edge.heads in ("saturated", "huge"):
        acting = [key for key in algorithm.acting_weights if key in biases]
        if edge.heads == "saturated" and algorithm.options.activation == "tanh":
            for key in [key for key in acting if weights[key].role == "hidden"]:
                state[key][::2] = rng.choice([-20.0, 20.0], state[key][::2].shape)
        for key in [key for key in acting if key in heads]:
            signs, sizes = rng.choice([-1.0, 1.0], len(state[key])), rng.random(len(state[key]))
            values = 1000.0 * (1.0 + sizes) if edge.heads == "huge" else 20.0 * signs
            _push(algorithm, state, key, values, build)
    return build(state)


def _push(
    algorithm: Algorithm[Any], state: Arrays, key: str, values: Any, build: Callable[[Arrays], Case]
) -> None:
    """Set a bias to these values, except any that overflow the spec (NAF takes their exp)."""
    spec, setup = algorithm.spec, algorithm.setup
    for place in (slice(None), *range(len(values))):
        bias = state[key].copy()
        bias[place] = values[place]
        with np.errstate(all="ignore"):
            case = build(state | {key: bias})
            batch = case.minibatches[0]
            targets = spec.targets(setup, case.state, batch)
            losses = spec.losses(setup, case.state, batch, targets, case.rates)
        if all(np.abs(loss).max() < LARGEST_LOSS for loss in losses.values()):
            state[key] = bias
            if isinstance(place, slice):
                return


def _state(algorithm: Algorithm[Any], edge: Edge, rng: np.random.Generator) -> Arrays:
    """A random state. Zero biases or Adam moments, or targets equal to weights, would hide bugs."""
    state, weights = {}, algorithm.model.weights
    for key, start in algorithm.initial_state().items():
        normal = rng.standard_normal(start.shape)
        if key.startswith("adam.") and edge.fresh:
            state[key] = start
        elif key.startswith("adam.count."):
            state[key] = np.array(rng.integers(1, 50))
        elif key.startswith("adam."):
            state[key] = 0.01 * normal if key.startswith("adam.m.") else 1e-3 * np.exp(normal)
        elif start.ndim > 1:
            state[key] = normal / math.sqrt(math.prod(start.shape[:-1]))
        elif weights[key.removeprefix("target.")].positive:
            state[key] = np.exp(0.3 * normal)
        else:
            state[key] = start + 0.2 * normal
    return state


def _observations(
    algorithm: Algorithm[Any], size: tuple[int, ...], rng: np.random.Generator
) -> Arrays:
    """Random observations. Recurrent state differs in every row, so misindexing it shows."""
    shapes, obs = algorithm.shapes, Arrays()
    if algorithm.model.state_size:
        obs["memory"] = rng.uniform(-1.0, 1.0, (*size, algorithm.model.state_size))
    if shapes.vector:
        obs["vector"] = 0.3 + rng.standard_normal((*size, shapes.vector))
    for index, image in enumerate(shapes.images):
        end = 256 if image.divisor == 255 else 4  # pixels, or a grid's codes
        obs[f"image{index}"] = rng.integers(0, end, (*size, *image.shape), np.uint8)
    if shapes.masked:
        draws = [rng.random((*size, choices)) for choices in shapes.branches]
        allowed = [(x > 0.3) | (x == x.max(axis=-1, keepdims=True)) for x in draws]
        obs["mask"] = np.concatenate(allowed, axis=-1)
    return obs


def _unflatten(arrays: Arrays, size: tuple[int, ...]) -> Arrays:
    return {key: x.reshape(*size, *x.shape[1:]) for key, x in arrays.items()}


def _case(algorithm: Algorithm[Any], edge: Edge, state: Arrays, rng: np.random.Generator) -> Case:
    options, shapes = algorithm.options, algorithm.shapes
    spec: Any = algorithm.spec

    def exact(arrays: Arrays) -> Arrays:
        return {
            key: x.astype(options.dtype).astype(np.float64) if x.dtype.kind == "f" else x
            for key, x in arrays.items()
        }

    state, streams = exact(state), Streams(int(rng.integers(2**31)))
    if isinstance(algorithm, OffPolicy):
        size = algorithm.gradient_steps(), options.batch_size
    else:
        size = options.n_steps, options.n_envs
    obs = exact(_observations(algorithm, size, rng))
    terminated = rng.random(size) < edge.terminated
    batch = prefixed("obs", obs) | {"reward": 1.0 + edge.reward * rng.standard_normal(size)}
    if edge.heads == "small":
        batch["reward"] -= 1.0
    acted = dict(state)
    if isinstance(algorithm, OffPolicy):
        batch |= _unflatten(exploration.uniform_action(shapes, flatten_time(obs), rng), size)
        batch |= prefixed("next", _observations(algorithm, size, rng))
        batch["discount"] = ~terminated * options.gamma ** rng.integers(1, 4, size)
        batch["weight"] = rng.uniform(0.2, 1.0, size)
        # In half the cases the step count jumps so far that every periodic update is due.
        batch = algorithm.prepare(batch, streams, 0, int(rng.integers(2)) * 2**62)
        if "noise" in batch:
            batch["noise"] = edge.noise * batch["noise"]
    else:
        assert isinstance(algorithm, OnPolicy)
        for key in algorithm.trained:
            acted[key] = state[key] * (1 + edge.drift * rng.standard_normal(state[key].shape))
        outputs = spec.infer(algorithm.setup, acted, flatten_time(obs))
        batch |= exact(_unflatten(exploration.sample(outputs, shapes.branches, rng), size))
        batch |= _endings(algorithm, terminated, edge, rng)
        batch = algorithm.prepare(batch, _unflatten(outputs, size), streams)
    batch = exact(batch)
    every = algorithm.minibatches(batch, lambda: spec.estimate(algorithm.setup, acted, batch))
    minibatches = [exact(minibatch) for minibatch, _ in zip(every, range(2), strict=False)]
    rates = algorithm.rates(float(rng.random()))
    return Case(state, batch, minibatches, exact(_observations(algorithm, (4,), rng)), rates)


def _endings(
    algorithm: Algorithm[Any], terminated: Any, edge: Edge, rng: np.random.Generator
) -> Arrays:
    """Episode ends, and a tail of the usual length so that no new shape is compiled."""
    (steps, n), rows = terminated.shape, terminated.size
    truncated = ~terminated & (rng.random(terminated.shape) < edge.truncated)
    next_index = np.arange(n, rows + n).reshape(steps, n)
    next_index[truncated] = rows + n + rng.integers(n, size=truncated.sum())
    flags = {"terminated": terminated, "ended": terminated | truncated, "next_index": next_index}
    return flags | prefixed("tail", _observations(algorithm, (2 * n,), rng))
