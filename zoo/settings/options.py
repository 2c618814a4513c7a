"""Options shared by several algorithms. Flags, validation and the reference derive from these."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from zoo.errors import OptionError, suggest
from zoo.settings.arguments import EncoderKeywords, Keywords, Wrappers
from zoo.settings.classes import Classes
from zoo.settings.padding import Padding
from zoo.settings.sb3_names import pointer, pointer_for_value
from zoo.settings.schedules import Schedule


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _count(value: Any) -> Any:
    """Also accept a count written as "1e6"."""
    if isinstance(value, str) and "e" in value.lower():
        try:
            return float(value)
        except ValueError:
            return value
    return _number(value)


def _widths(value: Any) -> Any:
    """Accept layer widths as 64, "64,64", "64 64" or "[64, 64]"."""
    if isinstance(value, str):
        return json.loads(value) if "[" in value else value.replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _names(value: Any) -> Any:
    """Also accept names as "a,b" or "a b". Only in a list can a name contain a comma or space."""
    if isinstance(value, str):
        return json.loads(value) if value.startswith("[") else value.replace(",", " ").split()
    return () if value is None else value


def _folder(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Count = Annotated[int, BeforeValidator(_count)]
Real = Annotated[float, BeforeValidator(_number)]
Widths = Annotated[tuple[Annotated[Count, Field(ge=1)], ...], BeforeValidator(_widths)]
ListsOfWidths = Annotated[
    tuple[Widths, ...], BeforeValidator(lambda x: json.loads(x) if isinstance(x, str) else x)
]
Activation = Literal["tanh", "relu", "gelu", "silu", "elu", "leaky_relu"]
ImageEncoder = Literal["auto", "pixels", "grid", "flat", "nature"]
Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_names)]
Folder = Annotated[str, BeforeValidator(_folder), Field(min_length=1)]


def option(default: Any, description: str, **limits: Any) -> Any:
    """Declare an option: its default, its help and its range (ge, gt, le, lt)."""
    return Field(default=default, description=description, **limits)


class Options(BaseModel):
    """Options of every algorithm."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    seed: Count = option(0, "seed of every random number generator", ge=0)
    total_steps: Count | None = option(
        None, "environment steps in the whole run, which the schedules span", ge=1
    )
    preset: Literal["auto", "none", "sb3"] = option(
        "auto",
        "auto: use the preset tuned for this task, if there is one; none: use no preset; sb3: use "
        "Stable-Baselines3's defaults and meanings",
    )
    finish_rollout: bool = option(False, "continue past the requested steps until the next update")

    n_envs: Count = option(1, "copies of the environment stepped together", ge=1, le=4096)
    vec_env: Literal["auto", "sync", "subprocess", "envpool", "ray"] = option(
        "auto",
        "where the environments run; auto: on spare cores if a step is expensive; sync: in this "
        "process; subprocess: a process each; envpool; ray",
    )
    env_kwargs: Keywords = option({}, "keyword arguments for the environment")
    wrappers: Wrappers = option((), "wrappers, innermost first: 'module:Class(key=value)'")
    atari: bool | None = option(None, "Atari preprocessing; by default, on for Atari ids")
    atari_size: Count = option(84, "height and width of a preprocessed frame", ge=36, le=210)
    atari_life_loss: bool = option(False, "a lost life ends the episode that the agent learns from")
    atari_fire: bool = option(False, "press FIRE at the start of each training episode")
    frame_stack: Count = option(
        1, "number of recent observations that the policy sees", ge=1, le=1024
    )
    frame_padding: Padding = option(
        "first", "what fills the stack at an episode's start: first, zeros or lists of numbers"
    )
    action_masks: bool = option(True, "obey info['action_mask'] or action_masks(), if given")

    gamma: Real = option(0.99, "discount factor", ge=0, le=1)
    normalize_obs: bool = option(True, "standardise Box observations, other than images")
    normalize_keys: Names = option((), "the keys of a Dict to standardise; by default, all")
    scale_bytes: bool = option(True, "divide a Box of bytes by 255, even if it is not an image")
    clip_obs: Real = option(10.0, "bound on a standardised observation", gt=0)
    obs_epsilon: Real = option(0.0, "added to an observation's variance, in its own units", ge=0)
    normalize_reward: bool = option(
        True, "divide rewards by the running standard deviation of returns"
    )
    reward_scaling: Literal["steady", "stepwise"] = option(
        "steady",
        "steady: normalize_reward's divisor has a lower bound and is updated once per rollout; "
        "stepwise: it has none and is updated every step, as in VecNormalize",
    )
    scaled_reward_clip: Real | None = option(None, "bound on a reward after normalize_reward", gt=0)
    reward_clip: Real | None = option(None, "bound on the raw reward, for training only", gt=0)
    reward_shift: Real = option(0.0, "added to the reward, after clipping")
    reward_scale: Real = option(
        1.0, "multiplies the shifted reward; normalize_reward undoes it", gt=0
    )

    net_arch: Widths = option((64, 64), "widths of the hidden layers")
    activation: Activation = option("tanh", "hidden activation; GELU is the exact one")
    layer_norm: bool = option(False, "layer norm before each hidden layer's activation")
    image_encoder: ImageEncoder = option(
        "auto", "which images and grids go through convolutions, and which are flattened"
    )
    image_features: Count | None = option(
        None, "width of the dense layer that ends a CNN; by default 512, or 128 if small", ge=1
    )
    encoder: Classes = option(
        None, "your own nn.Module or keras.Layer: file:Class, or torch=...,tensorflow=..."
    )
    encoder_kwargs: EncoderKeywords = option({}, "keyword arguments for the encoder's class")
    init: Literal["orthogonal", "torch", "keras"] = option("orthogonal", "initial weights")
    init_from: Folder | None = option(None, "a run whose weights and normalisers to start from")
    init_best: bool = option(False, "start from that run's best policy, not its latest")
    head_scale: Real = option(1.0, "multiplies the policy head's initial weights", gt=0)

    learning_rate: Real = option(1e-3, "Adam's step size, for every optimiser", gt=0)
    lr_schedule: Schedule = option("constant", "how the learning rates change over the run")
    final_fraction: Real = option(
        0.01, "final value of a linear or cosine schedule, as a fraction of its first", ge=0, le=1
    )
    warmup_fraction: Real = option(0.05, "share of the run that a warm-up takes", gt=0, lt=1)
    adam_eps: Real = option(1e-8, "Adam's epsilon, added after bias correction", gt=0)
    weight_decay: Real = option(0.0, "decoupled weight decay, as in AdamW", ge=0)
    max_grad_norm: Real | None = option(None, "bound on the gradient's norm", gt=0)
    grad_clip: Literal["global", "network", "tensor"] = option(
        "global",
        "whether max_grad_norm bounds all gradients together, each network's, or each tensor's",
    )

    dtype: Literal["float32", "float64"] = option(
        "float32", "type of the weights and of the arithmetic"
    )
    precision: Literal["full", "mixed"] = option(
        "full", "mixed: bfloat16 arithmetic in gradient steps, with float32 weights"
    )
    device: Literal["auto", "cpu", "cuda"] = option("auto", "where the backend computes")
    threads: Count | None = option(
        None, "CPU threads for the backend; by default, chosen by network size", ge=1, le=1024
    )
    compile: bool | None = option(
        None, "compile with Inductor or XLA; by default, if that shortens the run"
    )

    eval_freq: Count | None = option(
        None, "steps between evaluations; 0: never; default: ten per run", ge=0
    )
    eval_episodes: Count = option(5, "episodes in each periodic evaluation", ge=1)
    eval_max_steps: Count | None = option(
        None, "cap on an evaluation episode; by default its time limit, else 10,000", ge=1
    )
    eval_metric: str = option(
        "return",
        "metric for the best policy and early stops: return, length, success_rate or a key of "
        "info; min:KEY if less is better",
        min_length=1,
    )
    stop_at: Real | None = option(None, "stop when a periodic evaluation reaches this score")
    stop_patience: Count | None = option(
        None, "stop after this many evaluations in a row with no better score", ge=1
    )
    log_info: Names = option((), "keys of info whose last value in each episode is recorded")
    log_freq: Count = option(1000, "steps between rows of metrics.csv", ge=1)
    checkpoint_freq: Count | None = option(
        None, "steps between checkpoints; 0: first and last only; default: about a minute", ge=0
    )
    keep_checkpoints: Count = option(1, "how many of the latest checkpoints to keep", ge=1)

    @model_validator(mode="after")
    def _mixed_precision_has_float32(self) -> Self:
        if self.precision == "mixed" and self.dtype == "float64":
            raise ValueError(
                "precision=mixed keeps float32 weights, so it cannot go with dtype=float64. "
                "Drop one of them"
            )
        return self


def whole_number(name: str, value: Any, least: int) -> int:
    """Validate an integer argument that is not one of the options."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or value % 1 != 0
        or value < least
    ):
        raise OptionError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def changed(parent: type[Options], name: str, default: Any) -> Any:
    """Redeclare an inherited option with another default, keeping its help and range."""
    inherited = parent.model_fields[name]
    field = option(default, inherited.description or "")
    field.metadata = list(inherited.metadata)
    return field


class OnPolicyOptions(Options):
    """Options of VPG and PPO."""

    n_steps: Count = option(128, "steps of each environment in a rollout", ge=1)
    gae_lambda: Real = option(
        0.95, "GAE's lambda; higher has less bias and more variance", ge=0, le=1
    )
    ent_coef: Real = option(0.0, "weight of the entropy bonus", ge=0)
    vf_coef: Real = option(0.5, "weight of the value loss", ge=0)
    normalize_advantage: bool = option(True, "standardise advantages in each minibatch")
    temperature: Real = option(1.0, "divides the logits, in acting and in training", gt=0)
    critic_arch: Widths | None = option(None, "the critic's hidden widths, if not net_arch")
    critic_activation: Activation | None = option(None, "the critic's activation, if it differs")
    critic_learning_rate: Real | None = option(
        None, "the critic's learning rate, if it differs", gt=0
    )
    state_dependent_std: bool = option(False, "the network outputs the policy's standard deviation")
    log_std_init: Real = option(
        0.0, "initial log standard deviation, unless state_dependent_std is on", ge=-20, le=20
    )
    std_min: Real = option(0.01, "smallest state-dependent standard deviation", gt=0)
    std_max: Real = option(2.0, "largest state-dependent standard deviation", gt=0)
    squash_mean: bool = option(False, "bound the Gaussian's mean by tanh")
    rescale_actions: bool = option(
        True, "scale actions from [-1, 1] to the Box's bounds; otherwise only clip them"
    )
    optimizer: Literal["adam", "rmsprop", "rmsprop_tf"] = option(
        "adam", "Adam, PyTorch's RMSprop, or TensorFlow 1's RMSprop"
    )
    rms_prop_eps: Real = option(1e-5, "RMSprop's epsilon", gt=0)
    memory: Literal["gru", "lstm"] | None = option(
        None, "a recurrent layer between the encoder and the heads"
    )
    memory_size: Count = option(64, "units in the recurrent layer", ge=1)

    n_envs: Count = changed(Options, "n_envs", 8)
    head_scale: Real = changed(Options, "head_scale", 0.01)
    adam_eps: Real = changed(Options, "adam_eps", 1e-5)
    max_grad_norm: Real | None = changed(Options, "max_grad_norm", 0.5)

    @property
    def critic_widths(self) -> tuple[int, ...]:
        return self.net_arch if self.critic_arch is None else self.critic_arch

    @model_validator(mode="after")
    def _std_range_is_ordered(self) -> Self:
        if self.std_min >= self.std_max:
            raise ValueError(f"std_min ({self.std_min}) must be below std_max ({self.std_max})")
        if self.squash_mean and not self.rescale_actions:
            raise ValueError(
                "squash_mean holds the mean within [-1, 1], so it needs rescale_actions"
            )
        return self


class OffPolicyOptions(Options):
    """Options of the algorithms that learn from replay."""

    buffer_size: Count = option(1_000_000, "capacity of the replay buffer, in transitions", ge=1)
    batch_size: Count = option(256, "transitions in a gradient step", ge=1)
    learning_starts: Count = option(1000, "steps of uniform random actions before learning", ge=0)
    train_freq: Count = option(1, "steps of the vector environment between updates", ge=1)
    gradient_steps: Count = option(1, "gradient steps per update; -1: one per transition", ge=-1)
    n_steps: Count = option(1, "rewards summed in a target (n-step returns)", ge=1, le=1000)
    prioritized: bool = option(False, "prioritised replay: sample transitions by their TD error")
    priority_alpha: Real = option(0.6, "exponent of the priorities", ge=0, le=1)
    priority_beta: Real = option(
        0.4, "initial exponent of the importance weights; it rises to 1", ge=0, le=1
    )
    her: bool | None = option(None, "hindsight replay; by default, on for a goal environment")

    init: Literal["orthogonal", "torch", "keras"] = changed(Options, "init", "torch")

    @property
    def critic_widths(self) -> tuple[int, ...]:
        return self.net_arch

    @model_validator(mode="after")
    def _replay_can_work(self) -> Self:
        if self.gradient_steps == 0:
            raise ValueError("gradient_steps must be at least 1, or -1 for one per transition")
        if self.buffer_size < self.n_envs:
            raise ValueError(f"buffer_size must be at least n_envs ({self.n_envs})")
        return self


class DeterministicOptions(OffPolicyOptions):
    """Options of the off-policy algorithms with one continuous action per state: NAF and TD3."""

    tau: Real = option(0.01, "Polyak step of the target networks", gt=0, le=1)
    exploration: Literal["gaussian", "ou", "parameter"] = option(
        "gaussian", "action noise, Ornstein-Uhlenbeck noise, or adaptive parameter noise"
    )
    noise_std: Real = option(0.1, "standard deviation of the noise, with actions in [-1, 1]", ge=0)
    noise_schedule: Schedule = option("constant", "how noise_std changes over the run")
    noise_clip: Real | None = option(None, "bound on action noise", gt=0)
    ou_theta: Real = option(0.15, "pull of Ornstein-Uhlenbeck noise towards 0", gt=0, le=1)
    ou_dt: Real = option(1.0, "time step of Ornstein-Uhlenbeck noise", gt=0, le=1)


AnyOptions = TypeVar("AnyOptions", bound=Options)


def suggest_option(name: str, known: Iterable[str]) -> str:
    """Suggest an option. "steps" means total_steps, although n_steps is the closer spelling."""
    if name == "steps" or "timesteps" in name:
        return suggest("total_steps", known)
    return pointer(name) or suggest(name, known)


def _algorithms_with(name: str, model: type[Options]) -> list[str]:
    """The built-in algorithms whose options are `model` or a subclass, and include `name`."""
    if kinds := [x for x in model.__subclasses__() if x.__module__.startswith(__package__)]:
        return [found for kind in kinds for found in _algorithms_with(name, kind)]
    return [model.__name__.removesuffix("Options").lower()] if name in model.model_fields else []


def validate(
    model: type[AnyOptions], values: Mapping[str, Any], origins: Mapping[str, str] | None = None
) -> AnyOptions:
    """Build options, or name the first wrong one. `origins` maps an option to its file."""
    plain = {
        k: v.tolist() if isinstance(v, np.generic | np.ndarray) else v for k, v in values.items()
    }
    try:
        return model(**plain)
    except ValidationError as error:
        problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        raise OptionError(f"{reason}.")
    name = str(problem["loc"][0])
    where = f"{origins[name]}: " if origins and name in origins else ""
    if problem["type"] == "extra_forbidden":
        hint = suggest_option(name, model.model_fields)
        algorithm = model.__name__.removesuffix("Options").lower()
        listed = algorithm
        if not model.__module__.endswith(".algorithm_options"):
            algorithm, listed = "The algorithm", "ALGO"
        hint = hint or f" `zoo list {listed}` shows them all."
        if others := ", ".join(_algorithms_with(name, Options)):
            hint = f" Only {others} can take it."
        if name in ("memory", "memory_size") and issubclass(model, OffPolicyOptions):
            hint = (
                " Replay holds single transitions, and memory learns from sequences. Use ppo or "
                "vpg, or show the latest observations together with frame_stack."
            )
        raise OptionError(f"{where}{algorithm} has no option {name!r}.{hint}")
    reason, hint = reason[0].lower() + reason[1:], pointer_for_value(name, values[name])
    raise OptionError(f"{where}{name} cannot be {values[name]!r}: {reason}.{hint}")
