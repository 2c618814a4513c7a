"""Translates Stable-Baselines3's arguments into our options, for settings files and for models."""

from collections.abc import Collection, Mapping
from typing import Any

from zoo.errors import OptionError
from zoo.settings.sb3.defaults import ON_POLICY, check_has_counterpart
from zoo.settings.sb3_names import pointer

ACTIVATIONS = {
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "SiLU": "silu",
    "ELU": "elu",
    "LeakyReLU": "leaky_relu",
}
EXTRACTORS = {"FlattenExtractor": "flat", "NatureCNN": "nature", "CombinedExtractor": "nature"}
RMSPROPS = {"RMSprop": "rmsprop", "RMSpropTFLike": "rmsprop_tf"}
ONLY_WITH_SDE = ("full_std", "use_expln", "clip_mean", "sde_sample_freq", "use_sde_at_warmup")
# Arguments for which we support only one value.
FIXED_IN_POLICY = {
    "use_sde": False,
    "normalize_images": True,
    "squash_output": False,
    "n_critics": 2,
    "batch_norm": True,
    "batch_norm_momentum": 0.01,
    "batch_norm_eps": 0.001,
}
FIXED_IN_OPTIMIZER = {"alpha": 0.99, "momentum": 0, "centered": False, "amsgrad": False}
FIXED_IN_REPLAY = {
    "handle_timeout_termination": True,
    "n_sampled_goal": 4,
    "goal_selection_strategy": "future",
}


class LackingError(OptionError):
    """The settings need features that we do not have."""

    names: tuple[str, ...] = ()


def name_of(kind: Any) -> str:
    """The bare name of a class, given the class or its dotted name."""
    return (
        kind.rpartition(".")[2] if isinstance(kind, str) else getattr(kind, "__name__", repr(kind))
    )


def as_dict(key: str, value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping | None):
        raise OptionError(f"{key} must be a dictionary, not {value!r}.")
    return dict(value or {})


def as_switch(key: str, value: Any) -> bool:
    if value is not None and value not in (True, False):
        raise OptionError(f"{key} must be true or false, not {value!r}.")
    return bool(value)


class Translation:
    """Collects the options and the unsupported settings, so that one error can list all of those.

    An option in `given` was passed by the user, and overrides the matching SB3 setting.
    """

    def __init__(self, algorithm: str, given: Collection[str]) -> None:
        check_has_counterpart(algorithm)
        self.algorithm, self.given = algorithm, given
        self.on_policy = algorithm in ON_POLICY
        self.options: dict[str, Any] = {"preset": "sb3"}
        self.lacking: dict[str, str] = {}

    def lack(self, name: str, what: str, unless: str | None = None) -> None:
        if unless not in self.given:
            self.lacking[name] = f"{what}; pass {unless} to replace it" if unless else what

    def check(self, whose: str, remedy: str) -> None:
        if self.lacking:
            listed = "".join(f"\n  {name}: {what}" for name, what in self.lacking.items())
            error = LackingError(f"{whose} uses features that parity-zoo lacks:{listed}\n{remedy}")
            error.names = tuple(self.lacking)
            raise error

    def rest(self, owner: str, arguments: Mapping[Any, Any], fixed: Mapping[str, Any]) -> None:
        """Mark leftover arguments as unsupported, unless they have the value in `fixed`."""
        for key, value in arguments.items():
            if key not in fixed:
                self.lack(f"{owner}.{key}", f"it has no counterpart.{pointer(str(key))}"[:-1])
            elif value != fixed[key]:
                self.lack(f"{owner}.{key}", f"it is always {fixed[key]} here, and not {value}")

    def algorithm_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Translate the arguments. Return the rest, which match our option names or are unknown."""
        left = {key: x for key, x in arguments.items() if key not in ONLY_WITH_SDE}
        if as_switch("use_sde", left.pop("use_sde", False)):
            nearest = (
                "; noise_correlation is nearest" if self.algorithm in ("sac", "crossq") else ""
            )
            self.lack("use_sde", f"generalised state-dependent exploration (gSDE){nearest}")
        policy = as_dict("policy_kwargs", left.pop("policy_kwargs", None))
        if self.algorithm == "vpg":
            eps = left.pop("rms_prop_eps", 1e-5)
            uses_rms_prop = as_switch("use_rms_prop", left.pop("use_rms_prop", True))
            if uses_rms_prop and "optimizer_class" not in policy:
                if policy.get("optimizer_kwargs"):
                    raise OptionError("A2C ignores optimizer_kwargs without an optimizer_class.")
                policy |= {"optimizer_class": "RMSprop", "optimizer_kwargs": {"eps": eps}}
        self._policy(policy)
        self._replay(left.pop("replay_buffer_class", None), left.pop("replay_buffer_kwargs", None))
        left.pop("optimize_memory_usage", None)  # replay holds each observation once anyway
        if self.algorithm == "sac" and left.pop("target_update_interval", 1) != 1:
            self.lack("target_update_interval", "SAC's targets move on every gradient step here")
        if isinstance(every := left.get("train_freq"), list | tuple) and "episode" in every:
            self.lack("train_freq", "updates counted in episodes", unless="train_freq")
        return left

    def _policy(self, arguments: dict[str, Any]) -> None:
        options = self.options
        left = {key: x for key, x in arguments.items() if key not in ONLY_WITH_SDE}
        if (widths := left.pop("net_arch", None)) is not None:
            options["net_arch"] = widths
        if "renorm_warmup_steps" in left:
            options["renorm_warmup_steps"] = left.pop("renorm_warmup_steps")
        if "activation_fn" in left:
            if (name := name_of(left.pop("activation_fn"))) in ACTIVATIONS:
                options["activation"] = ACTIVATIONS[name]
            else:
                self.lack("activation_fn", f"{name} is not one of {', '.join(ACTIVATIONS)}")
        log_std = left.pop("log_std_init", None)  # off-policy, only gSDE reads it
        if self.on_policy and log_std is not None:
            options["log_std_init"] = log_std
        if self.on_policy and not as_switch("ortho_init", left.pop("ortho_init", True)):
            options |= {"init": "torch", "head_scale": 1.0}
        self._extractor(left)
        self._optimizer(left.pop("optimizer_class", "Adam"), left.pop("optimizer_kwargs", None))
        self.rest("policy_kwargs", left, FIXED_IN_POLICY)

    def _extractor(self, left: dict[str, Any]) -> None:
        key = "features_extractor_kwargs"
        arguments, kind = as_dict(key, left.pop(key, None)), left.pop("features_extractor_class", 0)
        if "encoder" in self.given:
            self.options["encoder_kwargs"] = arguments
            self.options.pop("image_encoder", None)
        elif kind and name_of(kind) not in EXTRACTORS:
            self.lack("features_extractor_class", f"{name_of(kind)} is not built in", "encoder")
        else:
            if kind:
                self.options["image_encoder"] = EXTRACTORS[name_of(kind)]
            if width := arguments.pop("features_dim", None) or arguments.pop(
                "cnn_output_dim", None
            ):
                self.options["image_features"] = width
            self.rest(key, arguments, {"normalized_image": False})
        has_weights = self.options.get("image_encoder") != "flat"
        if left.pop("share_features_extractor", self.on_policy) != self.on_policy and has_weights:
            shared = "always" if self.on_policy else "never"
            self.lack("share_features_extractor", f"actor and critic {shared} share it here")

    def _optimizer(self, kind: Any, given: Any) -> None:
        name, left = name_of(kind), as_dict("optimizer_kwargs", given)
        if "optimizer" in self.given:
            return
        if name in RMSPROPS and self.on_policy:
            self.options |= {"optimizer": RMSPROPS[name], "rms_prop_eps": left.pop("eps", 1e-8)}
        elif name in ("Adam", "AdamW"):
            is_usual = self.on_policy and name == "Adam" and given is None
            self.options["adam_eps"] = left.pop("eps", 1e-5 if is_usual else 1e-8)
            if self.on_policy:
                self.options["optimizer"] = "adam"
            if name == "AdamW":
                self.options["weight_decay"] = left.pop("weight_decay", 0.01)
            self._betas(left.pop("betas", None if given is None else (0.9, 0.999)))
        else:
            self.lack("optimizer_class", name, unless="optimizer" if self.on_policy else None)
            return
        if left.pop("weight_decay", 0):
            what = "a penalty on the gradient, where ours is decoupled as in AdamW"
            self.lack("optimizer_kwargs.weight_decay", what, unless="weight_decay")
        for speed in ("fused", "foreach"):
            left.pop(speed, None)
        self.rest("optimizer_kwargs", left, FIXED_IN_OPTIMIZER)

    def _betas(self, betas: Any) -> None:
        match betas:
            case [first, 0.999] if self.algorithm in ("sac", "crossq"):
                self.options["adam_beta1"] = first
            case None | [0.9, 0.999]:
                pass
            case _:
                self.lack("optimizer_kwargs.betas", f"they are 0.9 and 0.999 here, and not {betas}")

    def _replay(self, kind: Any, arguments: Any) -> None:
        left, name = as_dict("replay_buffer_kwargs", arguments), name_of(kind or "ReplayBuffer")
        if name == "HerReplayBuffer":
            self.options["her"] = True
            left.pop("copy_info_dict", None)  # compute_reward always gets the info here
            if "goal_selection_strategy" in left:  # as text or as a member of an enum
                left["goal_selection_strategy"] = name_of(
                    str(left["goal_selection_strategy"])
                ).lower()
        elif name == "NStepReplayBuffer":
            left = {key: x for key, x in left.items() if key not in ("n_steps", "gamma")}
        elif name not in ("ReplayBuffer", "DictReplayBuffer"):
            self.lack("replay_buffer_class", name)
        self.rest("replay_buffer_kwargs", left, FIXED_IN_REPLAY)

    def normalization(self, arguments: Mapping[str, Any]) -> None:
        """Translate VecNormalize's arguments, except gamma."""
        left = dict(arguments)
        self.options |= {
            "normalize_obs": left.pop("norm_obs", True),
            "normalize_reward": left.pop("norm_reward", True),
            "normalize_keys": left.pop("norm_obs_keys", None) or (),
            "clip_obs": left.pop("clip_obs", 10.0),
            "scaled_reward_clip": left.pop("clip_reward", 10.0),
            "obs_epsilon": left.pop("epsilon", 1e-8),
        }
        self.rest("normalize", left, {"training": True})

    def noise(self, kind: str, std: Any) -> None:
        """`kind` is "gaussian" or "ou"."""
        if self.algorithm == "td3":
            self.options |= {"exploration": kind, "noise_std": std}
        else:
            self.lack("action noise", f"{self.algorithm} adds none to its actions here")
