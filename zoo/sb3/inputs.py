"""Maps each observation entry between the model's input layout and ours."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zoo.envs.spaces import tree
from zoo.errors import SpaceError
from zoo.sb3.pipeline import Pipeline, is_image
from zoo.seam import Array, Arrays, OwnEncoder
from zoo.training.policy import Policy


@dataclass(frozen=True)
class Part:
    """One leaf of the observation space."""

    path: tree.Path
    theirs: Any  # its space, as the model sees it
    numbers: Array  # shaped like `theirs`: each entry's index in our flattened leaf
    mean: Array | None = None  # VecNormalize's, for each entry of our flattened leaf
    var: Array | None = None


class Inputs:
    def __init__(self, policy: Policy, space: Space[Any], pipeline: Pipeline) -> None:
        self.codec, self.pipeline, self.space = policy.observations, pipeline, space
        self.options = policy.algorithm.options
        theirs = dict(tree.leaves(space, "observation"))
        if theirs.keys() != {path for path, _ in self.codec.leaves.values()}:
            raise self._misfit()
        self.parts = {
            key: self._part(path, leaf, theirs[path])
            for key, (path, leaf) in self.codec.leaves.items()
        }

    def _misfit(self) -> SpaceError:
        return SpaceError(
            f"The model takes {self.space}, and the agent would be given {self.codec.space}. Pass "
            "as env the VecEnv that it was trained on, in all its wrappers; or pass the "
            "environment with its wrappers and frame_stack."
        )

    def _part(self, path: tree.Path, ours: Any, theirs: Any) -> Part:
        if not (isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box)):
            if ours != theirs:
                raise self._misfit()
            if tree.choices(ours)[1].any():
                raise SpaceError(f"Stable-Baselines3 ignores the start of {ours}. Make it 0.")
            return Part(path, theirs, np.arange(math.prod(ours.shape)).reshape(ours.shape))
        numbers, normalized = self.pipeline.route(path, ours, self.options.frame_stack, theirs)
        if numbers.shape != theirs.shape:
            raise self._misfit()
        if (moments := self.pipeline.statistics(path)) is None:
            return Part(path, theirs, numbers)
        if moments.mean.shape != normalized.shape[1:]:
            raise self._misfit()
        mean, var = np.empty((2, numbers.size))
        mean[normalized], var[normalized] = moments.mean, moments.var
        return Part(path, theirs, numbers, mean, var)

    def _divisor(self, key: str) -> float:
        return 255.0 if self.codec.boxes.get(key, (0, False))[1] else 1.0

    def columns(self, order: list[tree.Path]) -> tuple[Array, Array]:
        """For each of our features, the model's matching feature and the factor on its weights.

        `order` is the model's feature order. Ours has the vector's parts first, then the images.
        """
        codec = self.codec
        widths = {key: size for key, (size, _) in codec.boxes.items()} | codec.bits
        widths |= {key: len(values) for key, (_, values) in codec.one_hots.items()}
        widths |= {key: image.features for key, (_, image) in codec.images.items()}
        by_path = {part.path: key for key, part in self.parts.items()}
        ends = np.cumsum([widths[by_path[path]] for path in order])
        starts = {by_path[p]: end - widths[by_path[p]] for p, end in zip(order, ends, strict=True)}
        sources, factors = [], []
        for key, width in widths.items():
            part, within, factor = self.parts[key], np.arange(width), 1.0
            if key in codec.boxes or key in codec.bits:
                within = np.argsort(part.numbers.ravel())
                if part.mean is None:
                    factor = self._divisor(key) / (255.0 if is_image(part.theirs) else 1.0)
            sources.append(starts[key] + within)
            factors.append(np.full(width, factor))
        return np.concatenate(sources), np.concatenate(factors)

    def channels(self, key: str) -> Array:
        """For each channel of one of our images, the index of the model's matching channel."""
        axes, image = self.codec.images[key]
        theirs = self.parts[key].numbers.transpose(1, 2, 0)
        ours = np.arange(theirs.size).reshape(self.codec.fields[key][0])
        ours = ours.transpose(axes).reshape(image.shape)
        order = (ours[0, 0, :, None] == theirs[0, 0]).argmax(axis=1)
        if not np.array_equal(theirs[..., order], ours):
            raise SpaceError(
                f"The model reads the axes of {self.parts[key].theirs} in a way that our CNN does "
                "not. Stack images along their channels."
            )
        return order

    def check_same_for(self, own: OwnEncoder) -> None:
        """Check that the user's feature extractor gets the same input as it did in the model."""
        leaves = dict(tree.leaves(own.blueprint.space, "observation"))
        for key, part in self.parts.items():
            order = self.channels(key) if key in self.codec.images else part.numbers.ravel()
            if leaves[part.path].shape != part.theirs.shape or (np.diff(order) != 1).any():
                raise SpaceError(
                    f"The feature extractor reads {part.theirs}, but as an encoder it would be "
                    f"given {leaves[part.path]}. Here, stacked frames other than images have an "
                    "axis of their own. Stack the frames in a Gymnasium wrapper instead."
                )

    def statistics(self) -> Arrays:
        """The statistics that make our standardised observations equal VecNormalize's."""
        normalizer, means, variances = self.pipeline.normalizer, [], []
        for key in self.codec.boxes:
            part, divisor = self.parts[key], self._divisor(key)
            assert part.mean is not None and part.var is not None
            means.append(part.mean / divisor)
            spread = (part.var + normalizer.epsilon) / divisor**2
            variances.append(np.maximum(spread - self.options.obs_epsilon, 0.0))
            count = self.pipeline.statistics(part.path).count
        mean, var = np.concatenate(means), np.concatenate(variances)
        return {"mean": mean, "var": var, "count": np.array(round(count))}

    def examples(self, count: int) -> tuple[Arrays, Any]:
        """The same random observations, raw as we hold them, and as the model is given them."""
        rng, raw, theirs = np.random.default_rng(0), self.codec.empty(count), {}
        for key, part in self.parts.items():
            leaf, flat = self.codec.leaves[key][1], raw[key].reshape(count, -1)
            if not isinstance(leaf, spaces.Box):
                flat[...] = rng.integers(tree.choices(leaf)[0], size=flat.shape)
            elif is_image(part.theirs):
                flat[...] = rng.integers(256, size=flat.shape)
            else:
                mean, var = (0.0, 1.0) if part.mean is None else (part.mean, part.var)
                values = mean + np.sqrt(np.asarray(var)) * rng.standard_normal(flat.shape)
                flat[...] = values.clip(leaf.low.ravel(), leaf.high.ravel())
            seen = flat
            if part.mean is not None:
                bound, epsilon = self.pipeline.normalizer.clip_obs, self.pipeline.normalizer.epsilon
                seen = ((flat - part.mean) / np.sqrt(part.var + epsilon)).clip(-bound, bound)
            theirs[part.path] = seen[:, part.numbers]
        return raw, theirs[()] if () in theirs else {path[0]: x for path, x in theirs.items()}
