"""Translates an entry of an RL Zoo settings file into our options."""

import os
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from zoo.errors import OptionError, ZooWarning, suggest
from zoo.settings import algorithm_options
from zoo.settings.options import suggest_option
from zoo.settings.sb3 import document, literals
from zoo.settings.sb3.translation import LackingError, Translation, as_dict, as_switch, name_of

NAMED = re.compile(r"(.*\.ya?ml)(?:#([^#]+))?", re.IGNORECASE | re.DOTALL)
# A file that is named for one of RL Zoo's algorithms holds settings for that one.
FILES = {"ppo": "ppo", "a2c": "vpg", "dqn": "bdq", "td3": "td3", "sac": "sac", "crossq": "crossq"}
OTHER_FILES = ("ars", "ddpg", "ppo_lstm", "qrdqn", "tqc", "trpo")
POLICIES = {"MlpPolicy": "flat", "CnnPolicy": "nature", "MultiInputPolicy": "nature"}
AS_PYTHON = ("policy_kwargs", "replay_buffer_kwargs", "monitor_kwargs", "normalize", "env_kwargs")
NAMING_CODE = {"algorithm", "env", "config", "wrappers", "encoder", "init_from"}
FIXED_IN_ATARI = {"noop_max": 30, "frame_skip": 4, "action_repeat_probability": 0}
# Gymnasium's wrappers that take plain arguments and touch nothing but the environment.
WRAPPERS = (
    "ClipAction",
    "ClipReward",
    "DelayObservation",
    "FilterObservation",
    "FlattenObservation",
    "FrameStackObservation",
    "GrayscaleObservation",
    "MaxAndSkipObservation",
    "NormalizeObservation",
    "NormalizeReward",
    "RecordEpisodeStatistics",
    "RescaleAction",
    "RescaleObservation",
    "ReshapeObservation",
    "ResizeObservation",
    "StickyAction",
    "TimeAwareObservation",
    "TimeLimit",
)


def is_file(config: Any) -> bool:
    """Whether it is FILE.yml, or FILE.yml#ENTRY."""
    return isinstance(config, str | os.PathLike) and bool(NAMED.fullmatch(os.fspath(config)))


def options(
    config: Any, algorithm: str, env_id: str | None, is_atari: bool, given: Collection[str]
) -> tuple[dict[str, Any], str]:
    """The options of the environment's entry, and what to call that entry in a message."""
    if not is_file(config) or not (named := NAMED.fullmatch(os.fspath(config))):
        raise OptionError(f"A config file can include only an RL Zoo .yml file, not {config!r}.")
    path = Path(named[1]).expanduser()
    entries, stem = document.read(path), path.stem.lower()
    if stem in OTHER_FILES or FILES.get(stem, algorithm) != algorithm:
        ours = f"which is {FILES[stem]} here" if stem in FILES else "which parity-zoo lacks"
        raise OptionError(
            f"{path} is RL Zoo's file for {stem}, {ours}. To try its settings with {algorithm}, "
            "copy it to another name."
        )
    if {"policy", "n_timesteps"} & entries.keys() and not named[2]:  # a trained model's config.yml
        entry, where = entries, str(path)
    else:
        key = _chosen(path, entries, named[2], env_id, is_atari)
        entry, where = entries[key], f"{path}#{key}"
    translation = EntryTranslation(algorithm, given)
    try:
        document.check_usable(entry)
        translation.entry(as_dict("an entry", entry))
        translation.check(where, "Remove that from a copy of the file, or use its replacement.")
    except LackingError:
        raise
    except OptionError as error:
        raise OptionError(f"{where}: {error}") from None
    found = translation.options
    skips_frames = "NoFrameskip" not in (env_id or "NoFrameskip")
    if found["atari"] and skips_frames and "frameskip" not in found.get("env_kwargs", {}):
        message = f"RL Zoo would add its frame skip to that of {env_id}. Here a step is 4 frames."
        warnings.warn(message, ZooWarning, stacklevel=5)
    return found, where


def _chosen(
    path: Path, entries: dict[Any, Any], asked: str | None, env_id: str | None, is_atari: bool
) -> Any:
    """As RL Zoo does: the id's own entry, else "atari" for a game, else "default"."""
    names = [str(key) for key in entries]
    if asked is None and env_id is None:
        if len(entries) == 1:
            return next(iter(entries))
        raise OptionError(
            f"This environment has no id to look up in {path}. Name the entry, as in "
            f"'{path}#{names[0]}'."
        )
    wanted = asked or str(env_id)
    for key in [wanted] if asked else [wanted, "atari" if is_atari else "default"]:
        if key in entries:
            versions = [
                x for x in names if x.rpartition("-v")[0] == wanted.rpartition("-v")[0] != ""
            ]
            if key != wanted and versions:
                warnings.warn(
                    f"{path} has no entry for {wanted}, so its entry {key!r} is used. For the one "
                    f"that was tuned on {versions[0]}, pass '{path}#{versions[0]}'.",
                    ZooWarning,
                    stacklevel=6,
                )
            return key
    raise OptionError(
        f"{path} has no entry for {wanted}.{suggest(wanted, names)} To use another, name it, as in "
        f"'{path}#{names[0]}'."
    )


class EntryTranslation(Translation):
    def entry(self, entry: dict[Any, Any]) -> None:
        left = {str(key): None if x == "None" else x for key, x in entry.items()}
        left |= {key: literals.read(key, left[key]) for key in AS_PYTHON if key in left}
        options = self.options
        options |= {"atari": False, "frame_stack": left.pop("frame_stack", None) or 1}
        if "n_timesteps" in left:
            options["total_steps"] = left.pop("n_timesteps")
        if "env_kwargs" in left:
            options["env_kwargs"] = as_dict("env_kwargs", left.pop("env_kwargs"))
        if (policy := str(left.pop("policy", "MultiInputPolicy"))) in POLICIES:
            options["image_encoder"] = POLICIES[policy]
        else:
            self.lack("policy", f"{policy} is not one of {', '.join(POLICIES)}")
        self._normalize(left.pop("normalize", False), left.get("gamma"))
        self._wrappers(_classes("env_wrapper", left.pop("env_wrapper", None)))
        self._noise(left.pop("noise_type", None), left)
        monitor = as_dict("monitor_kwargs", left.pop("monitor_kwargs", None))
        if "info_keywords" in monitor:
            options["log_info"] = monitor.pop("info_keywords")
        self.rest("monitor_kwargs", monitor, {"allow_early_resets": True})
        for key in ("vec_env_wrapper", "callback"):
            for name, _ in _classes(key, left.pop(key, None)):
                if name_of(name) not in ("VecMonitor", "VecCheckNan"):  # we do both anyway
                    self.lack(f"{key} {name}", "a settings file's code is never run")
        if str(left.get("clip_range_vf")).startswith("lin_"):
            self.lack("clip_range_vf", "a schedule for it", unless="clip_range_vf")
        if code := sorted(left.keys() & NAMING_CODE):
            raise OptionError(
                f"{code[0]} cannot be set in this kind of file. Pass it as an option."
            )
        for key, value in self.algorithm_arguments(left).items():
            if options.setdefault(key, value) != value:
                raise OptionError(f"{key} is set by another of the entry's keys, too. Remove one.")
        self._name_unknown_keys()

    def _name_unknown_keys(self) -> None:
        """List unknown keys as unsupported. If one is the only problem, `validate` reports it."""
        types = {name.lower(): x for name, x in vars(algorithm_options).items()}
        known = types[f"{self.algorithm}options"].model_fields
        unknown = [key for key in self.options if key not in known]
        if self.lacking or len(unknown) > 1:
            for key in unknown:
                self.lack(key, f"{self.algorithm} has no such option.{suggest_option(key, known)}")

    def _normalize(self, asked: Any, gamma: Any) -> None:
        if not isinstance(asked, dict) and not as_switch("normalize", asked):
            return
        arguments = dict(asked) if isinstance(asked, dict) else {}
        own_gamma = arguments.pop("gamma", 0.99)  # RL Zoo replaces it with the entry's
        self.normalization(arguments)
        options = self.options
        if options["normalize_reward"]:
            if gamma is None and own_gamma != 0.99:
                self.lack("normalize.gamma", "returns are measured with the run's own gamma here")
            self.rest("normalize", {"epsilon": options["obs_epsilon"]}, {"epsilon": 1e-8})
        if options["normalize_obs"] and options["frame_stack"] != 1:
            what = "standardising frames before they are stacked, where we do it after"
            self.lack("normalize with frame_stack", what, unless="normalize_obs")

    def _wrappers(self, classes: list[tuple[str, dict[str, Any]]]) -> None:
        if classes and name_of(classes[0][0]) == "AtariWrapper":
            left = classes.pop(0)[1]
            self.options |= {
                "atari": True,
                "atari_size": left.pop("screen_size", 84),
                "atari_life_loss": left.pop("terminal_on_life_loss", True),
                "reward_clip": 1.0 if left.pop("clip_reward", True) else None,
            }
            self.rest("AtariWrapper", left, FIXED_IN_ATARI)
        texts = [_wrapper_text(name, arguments) for name, arguments in classes]
        known = [f"gymnasium.wrappers:{name}" for name in WRAPPERS]
        foreign = [text for text in texts if text.partition("(")[0] not in known]
        if foreign and "wrappers" not in self.given:
            self.lack(
                f"env_wrapper {', '.join(text.partition('(')[0] for text in foreign)}",
                f"a settings file's code is never run; if you trust it, pass wrappers={texts}, "
                "or each of them as --wrapper",
            )
        self.options["wrappers"] = texts

    def _noise(self, kind: Any, left: dict[str, Any]) -> None:
        kinds = {"normal": "gaussian", "ornstein-uhlenbeck": "ou"}
        if kind is None:
            if "noise_std" in left:
                raise OptionError(f"noise_std needs a noise_type: {' or '.join(kinds)}.")
        elif str(kind).strip() not in kinds:
            raise OptionError(f"noise_type cannot be {kind!r}. Choose {' or '.join(kinds)}.")
        elif "noise_std" not in left:
            raise OptionError("noise_type needs a noise_std.")
        else:
            self.noise(kinds[str(kind).strip()], left.pop("noise_std"))


def _classes(key: str, value: Any) -> list[tuple[str, dict[str, Any]]]:
    """(name, arguments) pairs, from a dotted name, {name: arguments}, or a list of those."""
    found = []
    for item in value if isinstance(value, list) else [] if value is None else [value]:
        pairs = list(item.items()) if isinstance(item, dict) else [(item, None)]
        if len(pairs) != 1 or not re.fullmatch(r"\w+(\.\w+)*", str(pairs[0][0])):
            raise OptionError(
                f"{key} cannot hold {item!r}. Write module.Class, with its arguments under it."
            )
        name, arguments = str(pairs[0][0]), as_dict(f"the arguments in {key}", pairs[0][1])
        if odd := [x for x in arguments if not str(x).isidentifier()]:
            raise OptionError(f"{odd[0]!r} cannot be an argument of {name}.")
        found.append((name, arguments))
    return found


def _wrapper_text(dotted: str, arguments: dict[str, Any]) -> str:
    module, _, name = dotted.rpartition(".")
    if dotted == "rl_zoo3.wrappers.YAMLCompatResizeObservation":  # YAML has no tuple for its shape
        module, name = "gymnasium.wrappers", "ResizeObservation"
    if name in WRAPPERS and module.startswith(("gymnasium.wrappers", "gym.wrappers")):
        module = "gymnasium.wrappers"
        if isinstance(arguments.get("shape"), list):
            arguments = arguments | {"shape": tuple(arguments["shape"])}
    listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"{module}:{name}({listed})" if listed else f"{module}:{name}"
