"""Resolves settings into a plan, for `make`, `load`, sweeps and parity alike."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym

from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm, OnPolicy
from zoo.envs import goals, making
from zoo.envs.source import EnvLike, Source
from zoo.envs.spaces import tree
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.spaces.observations import ObservationCodec
from zoo.errors import OptionError, SpaceError, ZooError, ZooWarning
from zoo.seam import State
from zoo.settings import presets
from zoo.settings.config import PathLike, blaming, merged
from zoo.settings.options import OffPolicyOptions, OnPolicyOptions, Options, validate
from zoo.settings.plan import Plan
from zoo.settings.sb3 import defaults as sb3
from zoo.settings.sb3 import rl_zoo
from zoo.training import starting
from zoo.training.own import finding
from zoo.training.policy import observation_codec
from zoo.training.translating import in_our_terms

OF_MEMORY = {"memory_size", "sequence_length"}
KINDS = {"discrete": "discrete actions", "bounded": "Box actions", "unbounded": "an unbounded Box"}
# The options that can change on load without making it a different run.
ADJUSTABLE = (
    "device",
    "threads",
    "compile",
    "precision",
    "vec_env",
    "eval_freq",
    "eval_max_steps",
    "eval_metric",
    "checkpoint_freq",
    "keep_checkpoints",
    "stop_at",
    "stop_patience",
)


def resolve(
    algorithm: str | None,
    env: EnvLike | None,
    backend: str | None,
    config: PathLike | None,
    keywords: Mapping[str, Any],
) -> tuple[Plan, Source]:
    """Layer the options: defaults, those for the space, the preset, the file, then keywords."""
    named = {"algorithm": algorithm, "env": env, "backend": backend}
    given, origins = merged(
        config, {k: x for k, x in named.items() if x is not None} | {**keywords}
    )
    algorithm, env, backend = (given.pop(key, None) for key in named)
    if algorithm is None or env is None:
        raise OptionError("Name an algorithm and an environment, such as ppo and CartPole-v1.")
    with blaming(origins.get("algorithm")):
        name = registry.algorithm_name(algorithm)
    if isinstance(env, str) and env in rl_zoo.POLICIES:
        raise OptionError(f"Leave {env} out: the observation space picks the network.")
    given, origins = in_our_terms(name, env, given, origins)
    early = _common(given, origins)
    if early.init_from is not None:
        options_type = registry.algorithm(name).options_type
        given = starting.inherited(options_type, early.init_from, given) | given
        early = _common(given, origins)
    if early.encoder_kwargs and "encoder" not in given:
        raise OptionError("encoder_kwargs are for a class of your own. Pass it as encoder.")
    with blaming(origins.get("encoder")):
        backend = finding.backend_for(early.encoder, backend)
    with blaming(origins.get("backend")):
        backend = registry.choose_backend(backend, name)

    given["atari"] = early.atari
    if early.atari is None:
        is_atari = isinstance(env, str) and making.is_atari(making.find(env))
        given["atari"] = is_atari and early.env_kwargs.get("obs_type") != "ram"
    if not given["atari"] and early.atari_size != Options().atari_size:
        raise OptionError(
            "atari_size needs Atari's preprocessing, which is off here. Pass the game's id, or "
            "leave atari_size out."
        )
    for_env: dict[str, Any] = dict(presets.ATARI) if given["atari"] else {}
    if early.preset == "sb3":
        for_env = sb3.for_environment(given["atari"], given) | for_env
    source = Source(env, _common(for_env | given, origins))
    try:
        preset = _preset(name, source, given)
        if "atari_size" in preset.keys() - given.keys():  # the source's wrappers need it
            source.close()
            source = Source(env, _common(for_env | preset | given, origins))
        return _plan(name, backend, source, for_env, preset, given, origins), source
    except BaseException:
        source.close()
        raise


def _common(given: dict[str, Any], origins: dict[str, str]) -> Options:
    """Validate the options needed to make the environment. The rest have to wait for the preset."""
    return validate(Options, {k: x for k, x in given.items() if k in Options.model_fields}, origins)


def _preset(name: str, source: Source, given: dict[str, Any]) -> dict[str, Any]:
    """The task's preset. It applies only to the registered task without memory, as it was tuned."""
    preset = presets.preset(name, source.facts.name) if source.options.preset == "auto" else {}
    if "atari_size" in preset and not source.options.atari:  # it was tuned on preprocessed frames
        return {}
    return preset if preset and not given.get("memory") and source.is_registered_task() else {}


def _plan(
    name: str,
    backend: str,
    source: Source,
    for_env: dict[str, Any],
    preset: dict[str, Any],
    given: dict[str, Any],
    origins: dict[str, str],
) -> Plan:
    kind, facts = registry.algorithm(name), source.facts
    actions = ActionCodec(facts.action_space)
    _check_actions(name, actions)
    seen = _observations(source)
    if facts.needs_memory and "memory" not in given and source.options.frame_stack == 1:
        if "memory" in kind.options_type.model_fields and source.options.preset != "sb3":
            given = given | {"memory": "gru"}
        else:
            message = (
                f"{facts.name} hides part of its state, and this policy has no memory. Set "
                "frame_stack, or use ppo with memory set to gru."
            )
            warnings.warn(message, ZooWarning, stacklevel=4)
    defaults = kind.defaults(seen.pixels, bool(actions.continuous))
    if seen.pixels and (seen.vector_size or len(seen.images) > 1):
        # A single CNN needs no hidden layers after it, but several inputs need some to mix them.
        defaults.pop("net_arch", None)
    if source.options.preset == "sb3":
        is_dict = isinstance(facts.observation_space, gym.spaces.Dict)
        defaults = sb3.preset(name, bool(seen.images), is_dict, given)
    elif given.get("memory"):
        defaults |= kind.memory_defaults(seen.pixels, bool(actions.continuous))
    if "reward_scale" in given and not issubclass(kind, OnPolicy):
        defaults["normalize_reward"] = False  # it would undo the scale that the user chose

    preset_name = facts.name if preset else None
    if "learning_rate" in given:
        preset.pop("critic_learning_rate", None)
    least_steps = preset.pop("total_steps", 0)
    options = validate(kind.options_type, defaults | for_env | preset | given, origins)
    if "n_envs" not in given and (fitted := _fitted_to(source, kind, options, given)):
        options = validate(kind.options_type, dict(options) | fitted)
    source.check_count(options.n_envs)
    if isinstance(options, OffPolicyOptions):
        space, is_vector = facts.observation_space, source.vector is not None
        if goals.use_hindsight(options.her, space, facts.has_goals, is_vector):
            options = options.model_copy(update={"her": True})
    if isinstance(options, OnPolicyOptions) and options.memory is None:
        for idle in options.model_dump(include=OF_MEMORY, exclude_defaults=True):
            message = f"{idle} has no effect without memory. Set memory to 'gru' or 'lstm'."
            warnings.warn(message, ZooWarning, stacklevel=5)
    if getattr(options, "squash_mean", False) and "unbounded" in actions.kinds:
        raise OptionError("squash_mean would hold an unbounded action within [-1, 1]. Turn it off.")

    return Plan(
        name,
        backend,
        source.id,
        source.name,
        tree.to_json(facts.observation_space),
        tree.to_json(facts.action_space),
        options.action_masks and facts.gives_masks and bool(actions.choices),
        options,
        source.fingerprint(),
        preset_name,
        least_steps,
    )


def _check_actions(name: str, actions: ActionCodec) -> None:
    if refused := actions.kinds - registry.algorithm(name).takes:
        able = [x for x in registry.ALGORITHMS if actions.kinds <= registry.algorithm(x).takes]
        fix = ", or give the Box finite bounds" if refused == {"unbounded"} else ""
        raise SpaceError(
            f"{name} cannot take {KINDS[min(refused)]}: the action space is {actions.space}. "
            f"Use {' or '.join(able)}{fix}."
        )


def _observations(source: Source) -> ObservationCodec:
    """The observation codec, checked on the first observation before a framework is loaded."""
    options, facts = source.options, source.facts
    codec = observation_codec(facts.observation_space, options)
    if source.vector is None:
        try:
            codec.write(codec.empty(1), 0, facts.first_obs)
        except ZooError as error:
            raise type(error)(f"After the first reset, {error}") from None
    return codec


def _fitted_to(
    source: Source, kind: type[Algorithm[Any]], options: Any, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Options adjusted to the number of environments that the source can provide.

    If only one is possible, n_steps or train_freq grows to keep the same steps between updates.
    """
    if source.count is not None:
        return {"n_envs": source.count}
    if not source.evaluation_borrows or options.n_envs == 1:
        return {}
    between = "n_steps" if issubclass(kind, OnPolicy) else "train_freq"
    longer = {} if between in given else {between: getattr(options, between) * options.n_envs}
    return {"n_envs": 1} | longer


def resumed(saved: Plan, backend: str | None, changes: Mapping[str, Any]) -> Plan:
    """A stored run's plan, with what `load` was asked to change."""
    if fixed := [name for name in changes if name not in ADJUSTABLE]:
        raise OptionError(
            f"A saved run cannot change {fixed[0]}; only {', '.join(ADJUSTABLE)}. To start a new "
            "run from its weights with other options, pass it to zoo.make as init_from."
        )
    was_in_envpool = saved.options.vec_env == "envpool"
    if "vec_env" in changes and (changes["vec_env"] == "envpool") != was_in_envpool:
        raise OptionError(
            "A saved run cannot move into or out of EnvPool, which has its own implementation of "
            "the task. To start a new run from its weights, pass it to zoo.make as init_from."
        )
    usable = [name for name in registry.backends_of(saved.algorithm) if registry.installed(name)]
    plan, backend = saved, finding.backend_for(saved.options.encoder, backend)
    if backend is not None or (usable and saved.backend not in usable):
        plan = replace(
            saved, backend=registry.choose_backend(backend or usable[0], saved.algorithm)
        )
    if plan.backend != saved.backend:
        plan = plan.with_options(compile=None)  # decide again: the trade-off differs by backend
    return replace(
        plan,
        options=validate(type(plan.options), dict(plan.options) | dict(changes)),
        automatic=tuple(name for name in plan.automatic if name not in changes),
    )


def with_encoder(plan: Plan, encoder: Any, kwargs: Any) -> Plan:
    """Use the encoder class that the user passed. The checkpoint's class is never imported."""
    if plan.options.encoder is None:
        if encoder is not None or kwargs:
            raise OptionError("This run has the built-in encoder, so it cannot take yours.")
        return plan
    assert encoder is not None
    kwargs = plan.options.encoder_kwargs if kwargs is None else kwargs
    given = validate(Options, {"encoder": encoder, "encoder_kwargs": kwargs})
    return plan.with_options(encoder=given.encoder, encoder_kwargs=given.encoder_kwargs)


def stored(recipe: State) -> Plan:
    """The plan in a checkpoint. The caller must check that its algorithm is safe to import."""
    plan = Plan.from_json(recipe, registry.algorithm(recipe["algorithm"]).options_type)
    return replace(plan, backend=registry.backend_name(plan.backend))
