"""Observations in two forms.

Raw: one array per leaf of the space, keyed "0", "1", ..., in the leaf's own shape and dtype, with
any action mask under "mask". This is what replay stores.
Encoded: "vector" (Box leaves flattened, then discrete leaves one-hot), "image0", ... (uint8,
channels last) and "mask". This is what networks take.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zoo.envs.spaces import tree
from zoo.errors import NonFiniteError, OptionError, SpaceError
from zoo.seam import SMALL_SIDE, Array, Arrays, Image
from zoo.settings.options import ImageEncoder

NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
NATURE_MIN_SIDE = 36
GRID_CNN = ((16, 3, 1),)  # Young and Tian 2019
GRID_MIN_SIDE = 5
MAX_VECTOR = 1_000_000


def is_bytes(leaf: tree.Leaf) -> bool:
    return (
        isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and bool(np.any(leaf.high == 255))
    )


def largest_code(leaf: tree.Leaf) -> float:
    """The upper bound of a leaf of non-negative integers, or infinity for any other leaf."""
    if isinstance(leaf, spaces.MultiBinary):
        return 1
    if isinstance(leaf, spaces.Box) and leaf.low.dtype.kind != "f":
        return math.inf if np.any(leaf.low < 0) else int(leaf.high.max(initial=0))
    return math.inf


def image_axes(shape: tuple[int, ...], stacked: bool) -> tuple[int, ...]:
    """The order that gives height, width, then the axes that make up the channels."""
    first = int(stacked or len(shape) == 4)
    frame = shape[first:]
    if len(frame) == 2:
        order = [0, 1]
    else:
        order = [1, 2, 0] if frame[0] < frame[2] and frame[0] <= frame[1] else [0, 1, 2]
    axes = [first + axis for axis in order]
    return (*axes[:2], *range(first), *axes[2:])


def fitting_cnn(shape: tuple[int, int, int], divisor: float) -> Image:
    """The Nature CNN or, for an image too small for it, two small convolutions."""
    side = min(shape[:2])
    if side >= NATURE_MIN_SIDE:
        return Image(shape, NATURE_CNN, 512, divisor)
    convs = []
    for filters in (32, 64):
        kernel, stride = (4, 2) if side >= 12 else (min(3, side), 1)
        convs.append((filters, kernel, stride))
        side = (side - kernel) // stride + 1
    return Image(shape, tuple(convs), 128, divisor)


def chosen_cnn(leaf: tree.Leaf, shape: tuple[int, int, int], choice: ImageEncoder) -> Image | None:
    """The convolutions for a leaf of this height, width and depth, or None to flatten it.

    A uint8 space may hold category codes or pixels. Codes divided by 255 are too small to learn
    from, so "auto" flattens small leaves: once standardised, either kind can be learned.
    """
    small = max(shape[:2]) <= SMALL_SIDE
    if choice == "flat":
        return None
    if choice == "nature":
        fits = is_bytes(leaf) and min(shape[:2]) >= NATURE_MIN_SIDE
        return fitting_cnn(shape, 255.0) if fits else None
    if is_bytes(leaf) and (choice == "pixels" or not small):
        return fitting_cnn(shape, 255.0)
    if choice == "grid":
        is_grid = largest_code(leaf) <= 255 and min(shape[:2]) >= 3
    else:
        is_grid = choice == "auto" and largest_code(leaf) <= 1 and min(shape[:2]) >= GRID_MIN_SIDE
    if not is_grid:
        return None
    return Image(shape, GRID_CNN, 128, 1.0) if small else fitting_cnn(shape, 1.0)


def _packed(pixels: Array) -> Array:
    """Make [B, H, W, C] contiguous. NumPy's own copy is slow when the last axis is so short."""
    if not isinstance(pixels, np.ndarray) or pixels.flags.c_contiguous:  # export passes a tracer
        return pixels
    packed = np.empty(pixels.shape, pixels.dtype)
    for channel in range(pixels.shape[3]):
        packed[..., channel] = pixels[..., channel]
    return packed


class ObservationCodec:
    def __init__(
        self,
        space: Space[Any],
        dtype: str,
        stacked: bool,
        mask_size: int,
        image_encoder: ImageEncoder = "pixels",
        own_encoder: bool = False,
        *,
        image_features: int | None = None,
        scale_bytes: bool = True,
        standardized: Collection[str] = (),
    ) -> None:
        self.own_encoder, self.image_features = own_encoder, image_features
        self.scale_bytes, self.standardized = scale_bytes, standardized
        for name in standardized:
            if not isinstance(space, spaces.Dict) or name not in map(str, space.spaces):
                raise OptionError(f"normalize_keys names {name!r}, which is no key of {space}.")
        self.space, self.dtype, self.mask_size = space, np.dtype(dtype), mask_size
        self.leaves = {str(i): leaf for i, leaf in enumerate(tree.leaves(space, "observation"))}
        self.fields: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {}
        self.boxes: dict[str, tuple[int, bool]] = {}  # size, and whether it is divided by 255
        self.bits: dict[str, int] = {}  # the sizes of the leaves that are passed on as they are
        self.one_hots: dict[str, tuple[Array, Array]] = {}  # for each column: dimension, value
        self.ranges: dict[str, tuple[Array, Array]] = {}
        self.images: dict[str, tuple[tuple[int, ...], Image]] = {}
        for key, (_, leaf) in self.leaves.items():
            self._add(key, leaf, stacked, image_encoder)
        self.pixels = not all(image.is_small_grid for _, image in self.images.values())
        self._whole = None if isinstance(space, spaces.Dict | spaces.Tuple) else self.fields["0"]
        if mask_size:
            self.fields["mask"] = (mask_size,), np.dtype(bool)
        self.box_size = sum(size for size, _ in self.boxes.values())
        one_hot = sum(len(values) for _, values in self.one_hots.values())
        self.vector_size = self.box_size + sum(self.bits.values()) + one_hot
        # A single flat Box is the usual case, and has a fast path in `encode`, run on every step.
        shapes = [shape for shape, _ in self.fields.values()]
        self._is_vector = shapes == [(self.box_size,)] and self.boxes == {
            "0": (self.box_size, False)
        }
        if not self.vector_size and not self.images:
            raise SpaceError(
                f"The observation space {space} is empty. Give it at least one number."
            )

    def _add(self, key: str, leaf: tree.Leaf, stacked: bool, choice: ImageEncoder) -> None:
        shape = tuple(leaf.shape or ())
        self.fields[key] = shape, np.dtype(leaf.dtype)
        if len(shape) - stacked >= 2 and len(shape) <= 4:
            axes = image_axes(shape, stacked)
            height, width, *channels = (shape[axis] for axis in axes)
            if self.own_encoder and choice == "auto":  # a small table of bytes keeps its shape
                is_table = len(shape) - stacked == 2 and max(height, width) <= SMALL_SIDE
                choice = "flat" if is_table else "pixels"
            if image := chosen_cnn(leaf, (height, width, math.prod(channels)), choice):
                self.images[key] = (
                    axes,
                    replace(image, features=self.image_features or image.features),
                )
                return
        # The user's encoder may look whole numbers up in an embedding, or use them as a mask.
        are_codes = self.own_encoder and self.fields[key][1].kind != "f" and not is_bytes(leaf)
        path = self.leaves[key][0]
        is_left_out = self.standardized and str(path[0]) not in self.standardized
        if isinstance(leaf, spaces.Box) and not (are_codes or is_left_out):
            is_divided = is_bytes(leaf) and (self.scale_bytes or len(shape) - stacked == 3)
            self.boxes[key] = math.prod(shape), is_divided
        elif isinstance(leaf, spaces.Box | spaces.MultiBinary):
            self.bits[key] = math.prod(shape)
        else:
            sizes, starts = tree.choices(leaf)
            if sizes.sum(dtype=float) > MAX_VECTOR:
                raise SpaceError(
                    f"One-hot, the observation {leaf} has over {MAX_VECTOR:,} columns. "
                    "Wrap the environment to give a Box, or a MultiDiscrete of its factors."
                )
            values = np.concatenate([np.arange(n) + s for n, s in zip(sizes, starts, strict=True)])
            self.one_hots[key] = np.repeat(np.arange(len(sizes)), sizes), values
            self.ranges[key] = starts.reshape(shape), (starts + sizes).reshape(shape)

    def empty(self, count: int) -> Arrays:
        return {
            key: np.empty((count, *shape), dtype) for key, (shape, dtype) in self.fields.items()
        }

    def write(self, raw: Arrays, index: int | slice, obs: Any, batch: tuple[int, ...] = ()) -> None:
        """Copy an observation into row `index`: the environment may reuse its array."""
        if type(obs) is np.ndarray and (obs.shape, obs.dtype) == self._whole and not batch:
            raw["0"][index] = obs
            return
        for key, (path, _) in self.leaves.items():
            try:
                value = np.asarray(tree.descend(obs, path, "observation") if path else obs)
            except ValueError:
                name = tree.label("observation", path)
                raise SpaceError(f"{name} has parts of unequal shapes. Return one array.") from None
            shape, dtype = self.fields[key]
            if value.shape != batch + shape:
                raise SpaceError(
                    f"{tree.label('observation', path)} has shape {value.shape}, but its space "
                    f"says {shape}. Make the two agree."
                )
            if value.dtype != dtype:
                value = self._cast(value, dtype, tree.label("observation", path))
            raw[key][index] = value

    @staticmethod
    def _cast(value: Array, dtype: np.dtype[Any], name: str) -> Array:
        if value.dtype.kind not in "biuf":
            raise SpaceError(f"{name} holds {value.dtype} values. Return numbers.")
        with np.errstate(invalid="ignore", over="ignore"):
            cast = value.astype(dtype)
        if dtype.kind != "f" and (cast != value).any():
            if not np.isfinite(value).all():
                raise NonFiniteError(f"{name} holds NaN or infinity. Fix the environment.")
            raise SpaceError(f"{name} holds values that its space's {dtype} cannot. Fix the dtype.")
        return cast

    def first_fault(
        self, raw: Arrays, largest: float
    ) -> tuple[int, SpaceError | NonFiniteError] | None:
        """The first row that no network can take, and why."""
        for key in self.boxes | self.bits:
            x = raw[key]
            if x.dtype.kind != "f" or math.sqrt(np.vdot(x, x)) <= largest:  # fast check first
                continue
            if not float(np.abs(x).max()) <= largest:
                row, *at = np.argwhere(~(np.abs(x.astype(float)) <= largest))[0].tolist()
                name, value = tree.label("observation", self.leaves[key][0]), x[(row, *at)]
                fix = "It must be finite."
                if np.isfinite(value):
                    fix = f"That would overflow in {self.dtype}: scale it down."
                return row, NonFiniteError(f"{name} is {value!s} at index {at}. {fix}")
        for key, (start, end) in self.ranges.items():
            outside = (raw[key] < start) | (raw[key] >= end)
            if outside.any():
                row, (path, leaf) = int(np.argwhere(outside)[0, 0]), self.leaves[key]
                name = tree.label("observation", path)
                return row, SpaceError(
                    f"{name} is {raw[key][row]}, outside its space {leaf}. Make the two agree."
                )
        return None

    def from_user(self, obs: Any) -> tuple[Arrays, bool]:
        """One observation or a batch in raw form (mask unset), and whether it was a batch."""
        nested = isinstance(self.space, spaces.Dict | spaces.Tuple)
        if (
            nested
            and isinstance(obs, list)
            and obs
            and all(isinstance(o, dict | tuple) for o in obs)
        ):
            raw, batched = self.empty(len(obs)), True
            for index, one in enumerate(obs):
                self.write(raw, index, one)
        else:
            first = tree.descend(obs, self.leaves["0"][0], "observation")
            if isinstance(first, tuple) and first and isinstance(first[-1], dict):
                raise SpaceError("this is (observation, info). Pass the observation alone.")
            shape = first.shape if hasattr(first, "shape") else np.array(first, object).shape
            batched = len(shape) == len(self.fields["0"][0]) + 1
            if isinstance(self.space, spaces.Tuple):
                if batched and not isinstance(obs, tuple):
                    raise SpaceError(
                        "this could hold an observation in each row or in each column. "
                        "Pass a list of tuples, or a tuple of arrays."
                    )
                if len(obs) != len(self.space):
                    raise SpaceError(
                        f"the observation has {len(obs)} parts, not {len(self.space)}."
                    )
            raw = self.empty(shape[0] if batched else 1)
            self.write(raw, slice(None), obs, shape[:1] if batched else ())
        if fault := self.first_fault(raw, float(np.finfo(self.dtype).max)):
            raise fault[1]
        return raw, batched

    def box_values(self, raw: Arrays) -> Array:
        """The Box leaves that are not images, side by side: [B, box_size]."""
        parts = []
        for key, (size, is_byte) in self.boxes.items():
            x = raw[key].reshape(len(raw[key]), size)
            parts.append(x / 255.0 if is_byte else x)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def encode(self, raw: Arrays, normalize: Callable[[Array], Array] | None = None) -> Arrays:
        if self._is_vector:
            vector = normalize(raw["0"]) if normalize else raw["0"]
            return {"vector": vector.astype(self.dtype, copy=False)}
        parts = []
        if self.boxes:
            parts.append(normalize(self.box_values(raw)) if normalize else self.box_values(raw))
        for key, size in self.bits.items():
            parts.append(raw[key].reshape(-1, size))
        for key, (dimension, value) in self.one_hots.items():
            parts.append(raw[key].reshape(-1, dimension[-1] + 1)[:, dimension] == value)
        encoded = {}
        if self.vector_size:
            parts = [part.astype(self.dtype, copy=False) for part in parts]
            encoded["vector"] = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        for index, (key, (axes, image)) in enumerate(self.images.items()):
            moved = raw[key].astype(np.uint8, copy=False).transpose(0, *(axis + 1 for axis in axes))
            encoded[f"image{index}"] = _packed(moved.reshape(-1, *image.shape))
        if self.mask_size:
            encoded["mask"] = raw["mask"]
        return encoded
