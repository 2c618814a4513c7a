"""Loads weights from outside the run, for `init_from` and `set_weights`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zoo.envs import lasting
from zoo.envs.spaces import tree
from zoo.errors import OptionError, SpaceError, ZooWarning, suggest
from zoo.seam import Arrays, State
from zoo.settings.classes import as_flag
from zoo.settings.config import as_path
from zoo.settings.options import Options
from zoo.settings.plan import Plan
from zoo.storage.checkpoint import Checkpoint, read_manifest
from zoo.training.own import matching
from zoo.training.policy import Policy

# Options that affect how weights are interpreted. With init_from they default to the old run's.
INPUTS = (
    *("atari", "atari_size", "atari_life_loss", "atari_fire", "frame_stack", "frame_padding"),
    *("scale_bytes", "normalize_obs", "normalize_keys", "clip_obs", "obs_epsilon", "image_encoder"),
)
LAYERS = (
    *("net_arch", "activation", "layer_norm", "batch_norm", "encoder_kwargs"),
    *("critic_arch", "critic_activation", "memory", "memory_size"),
    *("bins", "value_arch", "advantage_arch", "branch_archs", "dueling", "image_features"),
)
OUTPUTS = (
    *("temperature", "rescale_actions", "squash_mean"),
    *("state_dependent_std", "std_min", "std_max"),
)
VALUES = (
    *("gamma", "normalize_reward", "reward_scaling", "scaled_reward_clip"),
    *("reward_scale", "reward_shift", "reward_clip"),
)


def inherited(options_type: type[Options], path: str, given: Mapping[str, Any]) -> State:
    """The options that a new run inherits from the run at `path`, unless they are overridden."""
    old = read_manifest(as_path(path, "init_from"))["recipe"]["options"]
    if old.get("encoder") and not given.get("encoder"):
        raise OptionError(
            f"{path} has an encoder of its own, and loading never runs code by itself. If you "
            f"trust it, pass encoder (--encoder): {as_flag(old['encoder'])}"
        )
    names = {*INPUTS, *LAYERS, *OUTPUTS, *VALUES} & options_type.model_fields.keys()
    if "reward_scale" in given:
        names.discard("normalize_reward")  # it would undo the scale that the user chose
    # An option added since that run was saved takes its default, which matches the old behaviour.
    return {name: old.get(name, options_type.model_fields[name].default) for name in sorted(names)}


def from_run(plan: Plan) -> tuple[Plan, Policy, State]:
    """Load the run that `init_from` names.

    Returns the plan with the weights' origin recorded, a policy with those weights, and the
    statistics of any normalising wrappers that the old run had.
    """
    path, best = plan.options.init_from, plan.options.init_best
    assert path is not None
    saved = Checkpoint(as_path(path, "init_from"))
    old, start = saved.header["recipe"], saved.policy(best)
    saved.close()
    for role in ("observation_space", "action_space"):
        if old[role] != getattr(plan, role):
            raise SpaceError(
                f"The environment's {role} is {tree.from_json(getattr(plan, role))}, but {path} "
                f"was trained on {tree.from_json(old[role])}. init_from needs the same spaces: "
                "pass the wrappers that it had, keep its frame_stack and atari_size, or leave "
                "init_from out."
            )
    if plan.options.encoder and not old.get("encoder"):
        raise OptionError(f"{path} has the built-in encoder, so its weights do not fit yours.")
    policy = Policy(replace(plan, encoder=old.get("encoder")))
    weights = policy.from_checkpoint(start["weights"])
    _check_fits(policy, weights, plan, old)
    fresh = {f"normalizer.{name}": moments.state() for name, moments in policy.moments.items()}
    policy.load({f"{at}.{k}": x for at, own in fresh.items() for k, x in own.items()} | weights)
    which = "the best policy of " if best else ""
    origin = f"{which}{path}, at step {start['steps']:,} of run {old['id']}"
    return replace(plan, origin=origin), policy, lasting.statistics_only(start["environment"])


def _check_fits(policy: Policy, weights: Arrays, plan: Plan, old: State) -> None:
    now, path = plan.options.model_dump(mode="json"), plan.options.init_from
    then = {name: x for name, x in old["options"].items() if name in now and x != now[name]}
    changes = [f"{k} is {then[k]}, not {now[k]}" for k in (*INPUTS, *LAYERS, *OUTPUTS) if k in then]
    declared = policy.algorithm.model.weights
    shapes = {name: declared[name.removeprefix("target.")].shape for name in policy.names}
    found = {name: x.shape for name, x in weights.items() if not name.startswith("normalizer.")}
    if found != shapes:
        if old["algorithm"] != plan.algorithm:
            changes.insert(0, f"algorithm is {old['algorithm']}, not {plan.algorithm}")
        odd = min(name for name in found | shapes if found.get(name) != shapes.get(name))
        cause = f"Its {'; its '.join(changes)}" if changes else f"They differ at {odd}"
        raise OptionError(
            f"The weights of {path} do not fit this run's networks. {cause}. Keep the algorithm, "
            "and leave out the options that shape the networks: init_from brings them along."
        )
    if changes:
        message = f"The first policy will act differently from that of {path}, whose {changes[0]}."
        warnings.warn(message, ZooWarning, stacklevel=4)


def checked(policy: Policy, weights: Mapping[str, Any]) -> Arrays:
    """Validate the user's weights and rename them for this policy. All `export` keys are needed."""
    own, given = policy.export(), {name: np.asarray(value) for name, value in weights.items()}
    if policy.encoder_record and any(".own." in name for name in given.keys() ^ own.keys()):
        whose = "the given weights", "this agent's encoder"
        given = matching.translated(given, own, partial(matching.match, whose=whose))
    for name in [*given, *own]:
        if name not in own:
            raise OptionError(f"The agent has no weight {name!r}.{suggest(name, own)}")
        if name not in given:
            raise OptionError(
                f"{name!r} is missing. To change some, pass agent.weights() | changes."
            )
        if given[name].shape != own[name].shape:
            raise OptionError(f"{name!r} has shape {given[name].shape}, not {own[name].shape}.")
        if np.array_equal(given[name], own[name]):  # an encoder may hold a mask of infinities
            continue
        kinds = "iuf" if own[name].dtype.kind != "b" else "b"
        if given[name].dtype.kind not in kinds or not np.isfinite(given[name]).all():
            raise OptionError(f"{name!r} must hold finite numbers.")
    return given
