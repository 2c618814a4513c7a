"""What defines a run: algorithm, backend, environment, spaces and resolved options."""

import os
import uuid
import warnings
from dataclasses import dataclass, field
from typing import Any, Self

from gymnasium import Space

from zoo.algorithms import registry
from zoo.envs import making
from zoo.envs.source import EnvLike, Source
from zoo.envs.spaces import tree
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.spaces.observations import ObservationCodec
from zoo.errors import EnvError, OptionError, SpaceError, ZooError, ZooWarning
from zoo.seam import State
from zoo.settings import presets
from zoo.settings.config import PathLike, read_config
from zoo.settings.options import Options, validate

KINDS = {"discrete": "discrete actions", "bounded": "Box actions", "unbounded": "an unbounded Box"}


@dataclass
class Recipe:
    algorithm: str
    backend: str
    env_id: str | None  # None for a function or an instance
    env_name: str
    observation_space: Space[Any]
    action_space: Space[Any]
    masked: bool
    options: Options
    least_steps: int = 0  # the preset's length: the least that total_steps becomes, if not given
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    has_eval_env: bool = False

    def settle(self, **values: Any) -> None:
        """Fix options that were left to the run. They are saved with it."""
        self.options = self.options.model_copy(update=values)

    def fork(self) -> None:
        """Become another run, which may not be saved over this one."""
        self.id = uuid.uuid4().hex

    def to_json(self) -> State:
        return vars(self) | {
            "observation_space": tree.to_json(self.observation_space),
            "action_space": tree.to_json(self.action_space),
            "options": self.options.model_dump(mode="json"),
        }

    @classmethod
    def from_json(cls, data: State) -> Self:
        parsed: State = {
            "observation_space": tree.from_json(data["observation_space"]),
            "action_space": tree.from_json(data["action_space"]),
            "options": validate(
                registry.algorithm(data["algorithm"]).options_type, data["options"]
            ),
            "backend": registry.backend_name(data["backend"]),
        }
        return cls(**data | parsed)


def check_actions(name: str, actions: ActionCodec) -> None:
    if refused := actions.kinds - registry.algorithm(name).takes:
        able = [
            other
            for other in registry.ALGORITHMS
            if actions.kinds <= registry.algorithm(other).takes
        ]
        fix = ", or give the Box finite bounds" if refused == {"unbounded"} else ""
        raise SpaceError(
            f"{name} cannot take {KINDS[min(refused)]}: the action space is {actions.space}. "
            f"Use {' or '.join(able)}{fix}."
        )


def resolve(
    algorithm: str | None,
    env: EnvLike | None,
    backend: str | None,
    config: PathLike | None,
    keywords: dict[str, Any],
) -> tuple[Recipe, Source]:
    """Layer the options: defaults, those for the space, the preset, the file, then keywords."""
    in_file = {} if config is None else read_config(config)
    named = {key: in_file.pop(key, None) for key in ("algorithm", "env", "backend")}
    algorithm, env = algorithm or named["algorithm"], named["env"] if env is None else env
    if algorithm is None or env is None:
        raise OptionError("Name an algorithm and an environment, such as ppo and CartPole-v1.")
    name = registry.algorithm_name(algorithm)
    backend = registry.choose_backend(backend or named["backend"])
    given = in_file | keywords
    origins = {key: os.fspath(config) for key in in_file if config and key not in keywords}

    is_atari = isinstance(env, str) and making.is_atari(making.find(env))
    early = _common(given, origins)
    if "env_kwargs" in in_file and "env_kwargs" in keywords:
        under = validate(Options, {"env_kwargs": in_file["env_kwargs"]}).env_kwargs
        given["env_kwargs"] = under | early.env_kwargs
    given["atari"] = early.atari
    if early.atari is None:
        given["atari"] = is_atari and given.get("env_kwargs", {}).get("obs_type") != "ram"
    for_env: dict[str, Any] = dict(presets.ATARI) if given["atari"] else {}
    source = Source(env, _common(for_env | given, origins))
    try:
        return _recipe(name, backend, source, for_env, given, origins), source
    except BaseException:
        source.close()
        raise


def _common(given: dict[str, Any], origins: dict[str, str]) -> Options:
    """Enough to make the environment. The rest can be judged only with the preset."""
    return validate(Options, {k: x for k, x in given.items() if k in Options.model_fields}, origins)


def _recipe(
    name: str,
    backend: str,
    source: Source,
    for_env: dict[str, Any],
    given: dict[str, Any],
    origins: dict[str, str],
) -> Recipe:
    kind = registry.algorithm(name)
    actions = ActionCodec(source.action_space)
    check_actions(name, actions)
    seen = _observations(source)
    defaults = kind.defaults(bool(seen.images), bool(actions.continuous))
    if seen.images and (seen.vector_size or len(seen.images) > 1):
        defaults.pop("net_arch", None)  # a lone CNN needs no more layers, but parts must be mixed
    preset = presets.preset(name, source.preset_key)
    if "learning_rate" in given:
        preset.pop("critic_learning_rate", None)
    least_steps = preset.pop("total_steps", 0)
    options = validate(kind.options_type, defaults | for_env | preset | given, origins)
    if (n_envs := _n_envs(source, options.n_envs, "n_envs" in given)) != options.n_envs:
        options = validate(kind.options_type, dict(options) | {"n_envs": n_envs})
    if getattr(options, "squash_mean", False) and "unbounded" in actions.kinds:
        raise OptionError("squash_mean would hold an unbounded action within [-1, 1]. Turn it off.")

    masked = options.action_masks and source.gives_masks and bool(actions.choices)
    spaces = source.observation_space, source.action_space
    return Recipe(name, backend, source.id, source.name, *spaces, masked, options, least_steps)


def _observations(source: Source) -> ObservationCodec:
    """The first observation must fit, so that a wrong space is refused before a framework loads."""
    options = source.options
    codec = ObservationCodec(source.observation_space, options.dtype, options.frame_stack > 1, 0)
    if source.vector is None:
        try:
            codec.write(codec.empty(1), 0, source.first_obs)
        except ZooError as error:
            raise type(error)(f"After the first reset, {error}") from None
    return codec


def _n_envs(source: Source, wanted: int, insisted: bool) -> int:
    """How many copies there can be."""
    if source.vector is not None:
        count = source.vector.num_envs
        if insisted and wanted != count:
            raise OptionError(
                f"n_envs is {wanted}, but the vector environment has {count}. Leave n_envs out."
            )
        return count
    if source.on_screen:
        return wanted if insisted else 1
    if source.obstacle and wanted > 1:
        if insisted:
            raise EnvError(f"n_envs is {wanted}. {source.obstacle}")
        message = f"{source.obstacle} Until then, n_envs is 1 instead of {wanted}."
        warnings.warn(message, ZooWarning, stacklevel=5)
    return 1 if source.obstacle else wanted
