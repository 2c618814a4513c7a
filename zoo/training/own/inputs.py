"""The constructor arguments and inputs of the user's encoder, and how the inputs are normalised."""

import math
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from zoo.envs.spaces import tree
from zoo.envs.spaces.observations import ObservationCodec, image_axes
from zoo.seam import Array, Arrays, Blueprint, Part
from zoo.settings.options import Options
from zoo.settings.streams import stream
from zoo.training.normalizers import RunningMoments

EXAMPLE_ROWS = 8
WIDEST_EXAMPLE = 1e4  # a larger bound is treated as unbounded


def blueprint(kind: type, backend: str, codec: ObservationCodec, options: Options) -> Blueprint:
    """Image spaces stay uint8, because that is how Stable-Baselines3 recognises an image."""
    leaves = {key: leaf for key, (_, leaf) in codec.leaves.items()}
    parts = _vector_parts(codec)
    for index, (key, (_, image)) in enumerate(codec.images.items()):
        parts[key] = Part(f"image{index}", 0, image.shape, image.divisor)
        height, width, channels = image.shape
        shape = (channels, height, width) if backend == "torch" else image.shape
        most = 255 if image.divisor == 255 else int(np.max(getattr(leaves[key], "high", 1)))
        leaves[key] = spaces.Box(0, most, shape, np.uint8)
    return Blueprint(
        kind,
        options.encoder_kwargs,
        tree.assemble(codec.space, iter(leaves.values()), as_space=True),
        tuple(parts[key] for key in leaves),
        partial(tree.assemble, codec.space),
        example(codec, options),
        options.dtype,
        int(stream(options.seed, "encoder").integers(2**31)),
    )


def _vector_parts(codec: ObservationCodec) -> dict[str, Part]:
    shapes = {key: codec.fields[key][0] for key in [*codec.boxes, *codec.bits]}
    shapes |= {key: (len(values),) for key, (_, values) in codec.one_hots.items()}
    parts, start = {}, 0
    for key, shape in shapes.items():
        parts[key] = Part("vector", start, shape)
        start += math.prod(shape)
    return parts


def example(codec: ObservationCodec, options: Options) -> Arrays:
    """A fixed batch of synthetic encoded observations that resemble those in training."""
    rng, raw = np.random.default_rng(0), codec.empty(EXAMPLE_ROWS)
    for key, (_, leaf) in codec.leaves.items():
        low, high = codec.ranges.get(key, (0, 2))
        if isinstance(leaf, spaces.Box):
            low, high = leaf.low.astype(float), leaf.high.astype(float)
            low = np.where(low < -WIDEST_EXAMPLE, np.minimum(high, 1) - 2, low)
            high = np.where(high > WIDEST_EXAMPLE, np.maximum(low, -1) + 2, high)
            high += raw[key].dtype.kind != "f"
        values = rng.uniform(low, high, raw[key].shape)
        raw[key][...] = values if raw[key].dtype.kind == "f" else np.floor(values)
    standard = (lambda x: rng.standard_normal(x.shape)) if options.normalize_obs else None
    return {key: x for key, x in codec.encode(raw, standard).items() if key != "mask"}


def shared_axes(codec: ObservationCodec, options: Options, features: Any) -> dict[str, list[int]]:
    """For each standardised Box, the axes along which its entries share their statistics.

    A separate mean and std per position would break an encoder's permutation invariance. So they
    are shared along any axis whose order `features` ignores. If there is none, they are shared
    between a table's rows or an image's cells.
    """
    obs, parts, found = example(codec, options), _vector_parts(codec), {}
    usual = features(obs)

    def is_ignored(part: Part, change: Any) -> bool:
        vector, columns = (
            obs["vector"].copy(),
            slice(part.start, part.start + math.prod(part.shape)),
        )
        block = vector[:, columns].reshape(-1, *part.shape)
        vector[:, columns] = change(block).reshape(len(block), -1)
        return bool(
            np.abs(features(obs | {"vector": vector}) - usual).max() <= 1e-5 * np.abs(usual).max()
        )

    for key in codec.boxes:
        part, shape = parts[key], parts[key].shape
        found[key] = list(range(len(shape) - 1))
        if len(shape) == 3 and options.frame_stack == 1:
            found[key] = sorted(image_axes(shape, False)[:2])
        # otherwise the encoder does not use this Box yet
        if not is_ignored(part, lambda x: x[::-1]):
            long = [axis for axis, size in enumerate(shape) if size > 1]
            free = [a for a in long if is_ignored(part, partial(np.roll, shift=1, axis=a + 1))]
            found[key] = free or found[key]
    return found


class SharedMoments(RunningMoments):
    """Running moments of the concatenated Boxes, pooled along each Box's shared axes."""

    def __init__(self, codec: ObservationCodec, axes: dict[str, list[int]]) -> None:
        super().__init__((codec.box_size,))
        groups, start = [], 0
        for key in codec.boxes:
            shape = codec.fields[key][0]
            kept = [1 if axis in axes[key] else size for axis, size in enumerate(shape)]
            numbers = start + np.arange(math.prod(kept)).reshape(kept)
            groups.append(np.broadcast_to(numbers, shape).ravel())
            start += numbers.size
        self.groups = np.concatenate(groups)
        self.sizes = np.bincount(self.groups)

    def _pooled(self, x: Array) -> Array:
        return (np.bincount(self.groups, x) / self.sizes)[self.groups]

    def update(self, rows: Array) -> None:
        super().update(rows)
        mean = self._pooled(self.mean)
        self.mean, self.var = mean, self._pooled(self.var + (self.mean - mean) ** 2)
