"""The saved description of the user's encoder, used to check the class passed to `load`."""

import math
import warnings

import numpy as np

from zoo.algorithms import registry
from zoo.envs.spaces.observations import ObservationCodec
from zoo.errors import OptionError, ZooWarning
from zoo.seam import Array, Arrays, OwnEncoder, State
from zoo.settings.options import Options
from zoo.system.machine import MOST_THREADS, cores
from zoo.training.own import finding, inputs, matching

WIDE_VECTOR = 1000
TRACE_LENGTH = 16
ROUNDING, ANOTHER_FUNCTION = 1e-4, 1e-2  # relative feature differences: warn, then raise


def tried(options: Options, backend: str, codec: ObservationCodec) -> OwnEncoder:
    """Build the encoder and run it in training and evaluation mode. Raises on any problem."""
    kind = finding.class_for(options.encoder, backend)
    # Choose the thread count now, since TensorFlow cannot change it later.
    large = codec.pixels or codec.vector_size >= WIDE_VECTOR
    threads = options.threads or (min(cores(), MOST_THREADS) if large else 1)
    blueprint = inputs.blueprint(kind, backend, codec, options)
    return registry.encoder_runner(backend, blueprint, threads).describe()


def first_weights(own: OwnEncoder) -> Arrays:
    first = own.runner.first_weights(own.blueprint.seed)
    return {name: first[name] for name in own.weights}


def probe_weights(like: Arrays) -> Arrays:
    """Test weights that depend only on the names and shapes. No bias is 0 and no scale is 1."""
    rng, weights = np.random.default_rng(0), {}
    for name, x in like.items():
        if x.dtype.kind != "f" or not np.isfinite(x).all():
            continue
        if name.endswith(("bias", "running_mean")):
            weights[name] = rng.uniform(-0.3, 0.3, x.shape)
        elif x.ndim > 1:
            weights[name] = rng.standard_normal(x.shape) / math.sqrt(
                max(math.prod(x.shape[:-1]), 1)
            )
        else:
            weights[name] = rng.uniform(0.5, 1.5, x.shape)
    return {name: x.astype(like[name].dtype) for name, x in weights.items()}


def _trace(own: OwnEncoder, weights: Arrays) -> Array:
    """Fixed random projections of the features on the example batch, to fingerprint the encoder."""
    features = own.runner.features(weights, own.blueprint.example).ravel()
    mixtures = np.random.default_rng(0).standard_normal((TRACE_LENGTH, len(features)))
    return mixtures @ features


def record(
    own: OwnEncoder, codec: ObservationCodec, options: Options, saved: State | None
) -> State:
    first = first_weights(own)
    weights = first | probe_weights(first)
    trace = _trace(own, weights)
    return {
        "features": own.features,
        "weights": [
            [
                name,
                list(x.shape),
                str(x.dtype),
                own.weights[name].trained,
                bool(np.isfinite(x).all()),
            ]
            for name, x in first.items()
        ],
        "trace": trace.tolist() if np.isfinite(trace).all() else None,
        "shared_axes": saved["shared_axes"]
        if saved
        else inputs.shared_axes(codec, options, lambda obs: own.runner.features(weights, obs)),
    }


def pairs_with(saved: State, own: OwnEncoder) -> matching.Pairs:
    """Pair the saved weights with this class's, and check that it computes the same function."""
    name, first = own.blueprint.kind.__name__, first_weights(own)
    like = {
        key: np.full(shape, 0 if finite else np.nan, dtype)
        for key, shape, dtype, _, finite in saved["weights"]
    }
    pairs = matching.match(like, first, ("the saved run", name))
    fix = (
        "Pass the class and the encoder_kwargs that it was trained with. For a class in the other "
        "framework, `zoo parity` names the layer that differs."
    )
    if own.features != saved["features"]:
        raise OptionError(
            f"{name} gives {own.features} features, and the run has {saved['features']}. {fix}"
        )
    if saved["trace"] is not None:
        then = np.array(saved["trace"], float)
        now = _trace(own, matching.carried(pairs, probe_weights(like), first))
        gap = np.abs(now - then).max() / max(np.abs(then).max(), 1e-30)
        differs = (
            f"With the same weights, {name} differs from the run's encoder by {gap:.2%}. {fix}"
        )
        if not gap <= ANOTHER_FUNCTION:
            raise OptionError(differs)
        if gap > ROUNDING:
            warnings.warn(differs, ZooWarning, stacklevel=4)
    return pairs
