"""From a raw observation to the network's outputs, in NumPy or in the backend."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from zoo.algorithms import registry
from zoo.envs.checking import StepChecker
from zoo.envs.pools import join
from zoo.envs.randomness import PrivateGlobals
from zoo.envs.spaces import tree
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.spaces.observations import ObservationCodec
from zoo.errors import SpaceError, ZooError
from zoo.seam import Array, Arrays, Image, Learner, Rates, Shapes, part, prefixed
from zoo.settings.options import Options
from zoo.settings.plan import Plan
from zoo.training import hardware, normalizers
from zoo.training.normalizers import RunningMoments
from zoo.training.own import inputs, matching, record
from zoo.training.tensors import as_arrays

LARGEST_IN_NUMPY = 50_000_000  # multiplications per step, above which the backend acts faster
PIECE_BYTES = 2**22  # bytes of observations per backend call, outside training


def observation_codec(space: Any, options: Options, mask_size: int = 0) -> ObservationCodec:
    stacked, own = options.frame_stack > 1, options.encoder is not None
    return ObservationCodec(
        space,
        options.dtype,
        stacked,
        mask_size,
        options.image_encoder,
        own,
        image_features=options.image_features,
        scale_bytes=options.scale_bytes,
        standardized=options.normalize_keys,
    )


def convolved(image: Image) -> int:
    """The number of multiplications in an image's convolutions."""
    (height, width, _), total = image.shape, 0
    for channels, (filters, kernel, stride) in zip(image.channels, image.convs, strict=True):
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        total += height * width * kernel**2 * channels * filters
    return total


def _in_pieces(infer: Callable[[Arrays], Arrays], obs: Arrays) -> Arrays:
    """Run `infer` in chunks, so that the activations fit in bounded memory that is reused."""
    rows = len(next(iter(obs.values())))
    size = max(PIECE_BYTES * rows // sum(x.nbytes for x in obs.values()), 1)
    starts = range(0, rows, size)
    return join([infer({key: x[i : i + size] for key, x in obs.items()}) for i in starts])


class Policy:
    """The weights are stored as plain arrays until a learner exists, and then in the learner."""

    def __init__(self, plan: Plan) -> None:
        options, kind = plan.options, registry.algorithm(plan.algorithm)
        space = tree.from_json(plan.action_space)
        rescale = getattr(options, "rescale_actions", True)
        self.actions = actions = ActionCodec(space, kind.bins(options), rescale)
        self.observations = codec = observation_codec(
            tree.from_json(plan.observation_space),
            options,
            sum(actions.branches) if plan.masked else 0,
        )
        own, self.encoder_record = None, None
        self._saved_as: matching.Pairs | None = None  # maps saved encoder weights to this class's
        if options.encoder:
            with PrivateGlobals(0, numpy=False):  # importing a framework draws from `random`
                own = record.tried(options, plan.backend, codec)
            weakref.finalize(self, own.runner.release)
            self.encoder_record = record.record(own, codec, options, plan.encoder)
            if plan.encoder:
                self._saved_as = record.pairs_with(plan.encoder, own)
        self.checker = StepChecker(self.observations, actions, options)
        images = tuple(image for _, image in self.observations.images.values())
        vector = self.observations.vector_size
        shapes = Shapes(vector, images, actions.branches, actions.continuous, plan.masked, own)
        self.algorithm = algorithm = kind(options, shapes, actions.binned)

        self.moments: dict[str, Any] = {}
        self._normalize = None
        if options.normalize_obs and self.observations.box_size:
            moments = RunningMoments((codec.box_size,))
            if self.encoder_record:
                moments = inputs.SharedMoments(codec, self.encoder_record["shared_axes"])
            self.moments["obs"] = moments
            self._normalize = partial(
                normalizers.standardize,
                moments=moments,
                bound=options.clip_obs,
                epsilon=options.obs_epsilon,
            )
        if options.normalize_reward:
            self.moments["returns"] = normalizers.ReturnMoments(options)

        self.names = [*algorithm.weight_shapes, *algorithm.target_weights]
        self.handed_out = False  # the user has the learner, and may write to its model
        self.learner: Learner | None = None
        self.stored: Arrays = {}
        self._snapshot: Arrays | None = None
        self._settled: Arrays | None = None  # see `network`
        self._plan = plan
        self._stand_in: Learner | None = None  # see `_learner_to_act`
        self._row_cost = algorithm.size(algorithm.acting_weights) + sum(map(convolved, images))
        is_small = self._row_cost * options.n_envs <= LARGEST_IN_NUMPY
        self._acts_in_numpy = is_small and not (shapes.pixels or own)

    def encode(self, raw: Arrays) -> Arrays:
        return self.observations.encode(raw, self._normalize)

    def observe(self, raw: Arrays) -> None:
        """Update the observation normaliser with training observations."""
        if self._normalize:
            self.moments["obs"].update(self.observations.box_values(raw))

    def reward_unit(self) -> float:
        """The factor that converts values from training units to environment reward units."""
        returns = self.moments.get("returns")
        deviation = returns.deviation() if returns else 1.0
        return deviation / self.algorithm.options.reward_scale

    @property
    def weights(self) -> Arrays:
        """The acting weights, as of the last `changed`."""
        if self._snapshot is None:
            assert self.learner is not None
            self._snapshot = self.learner.snapshot(self.algorithm.acting_weights)
        return self._snapshot

    def changed(self) -> None:
        self._snapshot = self._settled = self._stand_in = None

    def note_user_writes(self) -> None:
        if self.handed_out:
            self.changed()

    def update(self, batch: Arrays, rates: Rates) -> Arrays:
        assert self.learner is not None
        acting = self.algorithm.acting_weights if self._acts_in_numpy else []
        result = self.learner.update(batch, rates, acting)
        self._snapshot = {name: result.pop(name) for name in acting} or None
        self._settled = None
        return result

    def infer(self, obs: Arrays) -> Arrays:
        """The outputs to act on in training."""
        if self._acts_in_numpy:
            return self.algorithm.infer_to_act(self.weights, obs)
        assert self.learner is not None
        return self.learner.infer(obs)

    def network(self) -> Callable[[Arrays], Arrays]:
        """A function from encoded observations to outputs, using the current weights."""
        if self._settled is None or self.handed_out:  # cached, as copying can cost more than acting
            weights = self.current(self.algorithm.acting_weights)
            self._settled = {name: weight.view() for name, weight in weights.items()}
            for weight in self._settled.values():
                weight.flags.writeable = False
        return partial(self._infer_quickly, self._settled)

    def _infer_quickly(self, weights: Arrays, obs: Arrays) -> Arrays:
        is_large = self._row_cost * len(next(iter(obs.values()))) > LARGEST_IN_NUMPY
        if is_large and (learner := self._learner_to_act()):
            return _in_pieces(learner.infer, obs)
        return self.infer_with(weights, obs)

    def _learner_to_act(self) -> Learner | None:
        """The learner, else an inference-only one on the CPU if the backend is installed.

        None with a user's encoder, which already runs in its backend.
        """
        plan = self._plan
        if plan.options.encoder:
            return None
        if self.learner is None and self._stand_in is None and registry.installed(plan.backend):
            on_cpu = plan.with_options(device="cpu", threads=None)
            self._stand_in, _ = hardware.new_learner(on_cpu, self.algorithm, {})
            self._stand_in.import_state(self._stand_in.export_state() | self.stored)
        return self.learner or self._stand_in

    def value(self, obs: Arrays) -> Array:
        algorithm, weights = self.algorithm, self.current(list(self.algorithm.weight_shapes))
        return algorithm.spec.value(algorithm.setup, weights, obs) * self.reward_unit()

    def infer_with(self, weights: Arrays, obs: Arrays) -> Arrays:
        return self.algorithm.spec.infer(self.algorithm.setup, weights, obs)

    def current(self, names: list[str]) -> Arrays:
        """The named weights' current values, always in C order, since layout affects rounding."""
        if self.learner is None:
            return {name: self.stored[name] for name in names}
        return {name: weight.copy("C") for name, weight in self.learner.snapshot(names).items()}

    def export(self) -> Arrays:
        """Weights, target weights and the normalisers' statistics."""
        weights = {name: weight.copy() for name, weight in self.current(self.names).items()}
        for name, moments in self.moments.items():
            weights |= prefixed(f"normalizer.{name}", moments.state())
        return weights

    def from_checkpoint(self, state: Arrays) -> Arrays:
        """Saved weights or Adam state, renamed to match the encoder class now in use."""
        if (pairs := self._saved_as) is None:
            return state
        are_moments = any(name.startswith("adam.") for name in state)
        start = self.algorithm.initial_state()
        start = {name: x for name, x in start.items() if name.startswith("adam.") == are_moments}
        return matching.translated(state, start, lambda theirs, ours: pairs)

    def load(self, weights: Arrays) -> None:
        """The reverse of `export`."""
        dtype = self.algorithm.options.dtype
        declared = self.algorithm.model.weights
        dtypes = {name: declared[name.removeprefix("target.")].dtype for name in self.names}
        given = {
            name: weights[name].astype(own or dtype, order="C") for name, own in dtypes.items()
        }
        if self.learner is None:
            self.stored = given
        else:
            self.learner.import_state(self.learner.export_state() | given)
        for name, moments in self.moments.items():
            moments.restore(part(weights, f"normalizer.{name}"))
        self.changed()

    def from_user(self, obs: Any, action_mask: Any) -> tuple[Arrays, bool]:
        """Encode one observation or a batch. Returns the result, and whether it was a batch.

        Without a mask, every action is allowed.
        """
        try:
            obs, action_mask = as_arrays(obs), as_arrays(action_mask)
            raw, batched = self.observations.from_user(obs)
            if action_mask is not None:
                masks, count = action_mask if batched else [action_mask], len(raw["0"])
                if not self.actions.choices or len(masks) != count:
                    raise SpaceError(
                        "action_mask needs discrete actions, and one mask an observation."
                    )
                allowed = np.stack([self.actions.mask(mask) for mask in masks])
        except ZooError as error:
            raise type(error)(str(error)[0].upper() + str(error)[1:]) from None
        encoded = {key: x for key, x in self.encode(raw).items() if key != "mask"}
        return encoded | ({} if action_mask is None else {"mask": allowed}), batched
