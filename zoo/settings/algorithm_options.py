"""The options of each built-in algorithm, which its spec and both backends read."""

from typing import Annotated, Any, Literal, Self

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from zoo.settings.options import (
    Activation,
    Count,
    DeterministicOptions,
    ListsOfWidths,
    OffPolicyOptions,
    OnPolicyOptions,
    Real,
    Widths,
    changed,
    option,
)
from zoo.settings.schedules import Schedule


def _auto_or_number(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(value)
    except ValidationError:
        raise ValueError("expected 'auto' or a finite number") from None


AutoOrReal = Annotated[Literal["auto"] | Real, WrapValidator(_auto_or_number)]
USUAL_SEQUENCE = 32


class VPGOptions(OnPolicyOptions):
    n_steps: Count = changed(OnPolicyOptions, "n_steps", 16)
    normalize_advantage: bool = changed(OnPolicyOptions, "normalize_advantage", False)


class PPOOptions(OnPolicyOptions):
    batch_size: Count = option(256, "samples in a minibatch", ge=1)
    n_epochs: Count = option(10, "passes over each rollout", ge=1)
    clip_range: Real = option(0.2, "the probability ratio is clipped to 1 plus or minus this", gt=0)
    clip_schedule: Schedule = option("constant", "how clip_range changes over the run")
    clip_range_vf: Real | None = option(None, "how far the value may move in an update", gt=0)
    target_kl: Real | None = option(
        None, "end the update once the KL divergence is over 1.5 times this", gt=0
    )
    recompute_advantages: bool = option(True, "estimate advantages again before each epoch")
    sequence_length: Count | None = option(
        None,
        "with memory, the steps that a gradient flows back through; by default the smallest "
        f"divisor of n_steps from {USUAL_SEQUENCE} up",
        ge=1,
    )

    @property
    def sequence_steps(self) -> int:
        """The length of the sequences that stay together when a rollout is shuffled."""
        if self.memory is None:
            return 1
        divisors = (x for x in range(USUAL_SEQUENCE, self.n_steps) if self.n_steps % x == 0)
        return self.sequence_length or next(divisors, self.n_steps)

    @model_validator(mode="after")
    def _batch_holds_a_sequence(self) -> Self:
        steps = self.sequence_steps
        if self.n_steps % steps:
            raise ValueError(
                f"a rollout of n_steps={self.n_steps} cannot be cut into sequences of {steps}. "
                "Make n_steps a multiple of sequence_length"
            )
        if self.batch_size < steps:
            raise ValueError(
                f"a minibatch of batch_size={self.batch_size} cannot hold one recurrent "
                f"sequence, which has {steps} steps. Raise batch_size to {steps} or more, or "
                "set sequence_length to a smaller divisor of n_steps"
            )
        return self

    def minibatches(self, rows: int) -> list[slice]:
        """Minibatch slices of an epoch's rows, in whole sequences. The last may be smaller."""
        size = self.batch_size - self.batch_size % self.sequence_steps
        return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]

    def reestimates(self, epoch: Any) -> Any:
        """Whether advantages are estimated again before this epoch, which may be a tensor."""
        return self.recompute_advantages and epoch > 0


class NAFOptions(DeterministicOptions):
    batch_norm: bool = option(True, "batch-normalise the vector part of the observation")

    net_arch: Widths = changed(DeterministicOptions, "net_arch", (128, 128))
    head_scale: Real = changed(DeterministicOptions, "head_scale", 0.1)
    max_grad_norm: Real | None = changed(DeterministicOptions, "max_grad_norm", 1.0)
    batch_size: Count = changed(DeterministicOptions, "batch_size", 128)
    noise_std: Real = changed(DeterministicOptions, "noise_std", 0.2)

    @model_validator(mode="after")
    def _batch_has_a_variance(self) -> Self:
        if self.batch_norm and self.batch_size < 2:
            raise ValueError(
                "batch_norm needs a batch_size of 2 or more: raise it, or turn that off"
            )
        return self


class WithCritics(OffPolicyOptions):
    critic_arch: Widths | None = option(None, "the critics' hidden widths, if not net_arch")

    @property
    def critic_widths(self) -> tuple[int, ...]:
        return self.net_arch if self.critic_arch is None else self.critic_arch


class TD3Options(DeterministicOptions, WithCritics):
    policy_delay: Count = option(2, "critic steps for each actor and target step", ge=1)
    target_policy_noise: Real = option(
        0.2, "standard deviation of the noise on the target action", ge=0
    )
    target_noise_clip: Real = option(0.5, "bound on the target action's noise", ge=0)

    net_arch: Widths = changed(DeterministicOptions, "net_arch", (256, 256))
    activation: Activation = changed(DeterministicOptions, "activation", "relu")


class SoftOptions(WithCritics):
    """Options of the algorithms that give the actor an entropy bonus."""

    ent_coef: AutoOrReal = option(
        "auto",
        "alpha, the entropy's weight: learned, or a number in the environment's reward units",
    )
    scale_ent_coef: bool = option(
        True, "scale a fixed ent_coef with the rewards; otherwise use it as it is"
    )
    initial_ent_coef: Real | None = option(
        None,
        "initial value of a learned alpha, in scaled reward units; by default 0.01 with "
        "normalize_reward, else reward_scale",
        gt=0,
    )
    target_entropy: AutoOrReal = option(
        "auto", "the entropy that a learned alpha aims at: auto is minus the action dimensions"
    )
    noise_correlation: Real = option(
        0.0, "correlation of the exploration noise from one step to the next", ge=0, lt=1
    )
    adam_beta1: Real = option(0.9, "Adam's momentum, for the actor and the critics", ge=0, lt=1)

    net_arch: Widths = changed(OffPolicyOptions, "net_arch", (256, 256))
    activation: Activation = changed(OffPolicyOptions, "activation", "relu")

    @model_validator(mode="after")
    def _entropy_is_not_punished(self) -> Self:
        if self.ent_coef != "auto" and self.ent_coef < 0:
            raise ValueError(f"ent_coef must be 'auto' or at least 0, not {self.ent_coef}")
        return self

    def first_alpha(self) -> float:
        """The initial alpha. Normalised returns are near 1, so a step's reward is near 0.01."""
        return self.initial_ent_coef or (0.01 if self.normalize_reward else self.reward_scale)

    def wanted_entropy(self, action_size: int) -> float:
        return -action_size if self.target_entropy == "auto" else self.target_entropy

    def for_alpha(self) -> Self:
        """Options for alpha's optimiser: plain Adam, since weight decay would pull alpha to 1."""
        return self.model_copy(update={"weight_decay": 0.0, "adam_beta1": 0.9})


class SACOptions(SoftOptions):
    tau: Real = option(0.005, "Polyak step of the target critics", gt=0, le=1)

    learning_rate: Real = changed(SoftOptions, "learning_rate", 3e-4)


class CrossQOptions(SoftOptions):
    policy_delay: Count = option(3, "critic steps for each step of the actor and alpha", ge=1)
    renorm_warmup_steps: Count = option(
        100_000,
        "gradient steps for which a network uses batch norm before switching to renormalisation",
        ge=0,
        le=10**7,
    )

    adam_beta1: Real = changed(SoftOptions, "adam_beta1", 0.5)

    @model_validator(mode="after")
    def _batch_has_a_variance(self) -> Self:
        if self.batch_size < 2:
            raise ValueError("batch renormalisation needs a batch_size of 2 or more: raise it")
        return self


class BDQOptions(OffPolicyOptions):
    dueling: bool = option(True, "Q is a value plus an advantage; otherwise each stream gives Q")
    double_q: bool = option(
        True, "the online network picks the next action, and the target network evaluates it"
    )
    huber: bool = option(
        False, "Huber's loss, with a threshold of 1, in place of the squared error"
    )
    value_arch: Widths = option((64,), "hidden widths of the value stream")
    advantage_arch: Widths = option((64,), "hidden widths of every advantage stream")
    branch_archs: ListsOfWidths | None = option(
        None, "separate hidden widths for each branch, such as [[64],[32,16]]"
    )
    bins: Count = option(33, "choices for each Box dimension, both bounds included", ge=2)
    scale_trunk_gradient: bool = option(True, "divide the trunk's gradient by branches + 1")
    target_update_interval: Count = option(1000, "environment steps between target copies", ge=1)
    round_target_interval: bool = option(
        False, "round target_update_interval down to a multiple of n_envs"
    )
    tau: Real = option(
        1.0, "how far each target update moves the target; 1 is a full copy", gt=0, le=1
    )
    exploration: Literal["epsilon", "gaussian"] = option(
        "epsilon", "epsilon-greedy, or for Box dimensions Gaussian noise around the greedy bin"
    )
    exploration_initial_eps: Real = option(
        1.0, "initial probability of a random action", ge=0, le=1
    )
    exploration_final_eps: Real = option(0.05, "final probability of a random action", ge=0, le=1)
    exploration_fraction: Real = option(
        0.2, "share of the run over which epsilon falls", gt=0, le=1
    )
    explore_one_branch: bool = option(False, "a random action changes only one branch")
    noise_std: Real = option(
        0.2, "standard deviation of Gaussian exploration, with actions in [-1, 1]", ge=0
    )
    noise_schedule: Schedule = option("constant", "how noise_std changes over the run")

    net_arch: Widths = changed(OffPolicyOptions, "net_arch", (128, 128))
    activation: Activation = changed(OffPolicyOptions, "activation", "relu")
    n_steps: Count = changed(OffPolicyOptions, "n_steps", 3)
    batch_size: Count = changed(OffPolicyOptions, "batch_size", 64)
    max_grad_norm: Real | None = changed(OffPolicyOptions, "max_grad_norm", 10.0)
    grad_clip: Literal["global", "network", "tensor"] = changed(
        OffPolicyOptions, "grad_clip", "tensor"
    )

    @property
    def target_interval(self) -> int:
        if self.round_target_interval:
            return max(self.target_update_interval // self.n_envs, 1) * self.n_envs
        return self.target_update_interval

    @property
    def _copies_an_update(self) -> float:
        return max(self.train_freq * self.n_envs / max(self.target_interval, self.n_envs), 1.0)

    @property
    def target_step(self) -> float:
        """One Polyak step that equals all the target updates due between two training updates."""
        return 1.0 - (1.0 - self.tau) ** self._copies_an_update

    @model_validator(mode="after")
    def _updates_have_equal_copies(self) -> Self:
        if self.tau < 1 and self._copies_an_update % 1:
            raise ValueError(
                "with a tau below 1, target_update_interval must divide the "
                f"{self.train_freq * self.n_envs} steps between updates, or be longer"
            )
        return self

    def advantage_widths(self, branch: int) -> tuple[int, ...]:
        return self.advantage_arch if self.branch_archs is None else self.branch_archs[branch]
