"""The preset "sb3": the options that make each algorithm match Stable-Baselines3's."""

from collections.abc import Mapping
from typing import Any

from zoo.errors import OptionError

# The options that are needed to make the environment, before its spaces are known.
COMMON: dict[str, Any] = {
    "n_envs": 1,
    "finish_rollout": True,
    "action_masks": False,
    "frame_padding": "zeros",
    "image_encoder": "nature",
    "scale_bytes": False,
    "normalize_obs": False,
    "obs_epsilon": 1e-8,
    "normalize_reward": False,
    "reward_scaling": "stepwise",
    "scaled_reward_clip": 10.0,
    "final_fraction": 0.0,
}
ATARI = {"atari_life_loss": True, "atari_fire": True}
OFF_POLICY = {"learning_starts": 100, "her": False}
SOFT = OFF_POLICY | {"initial_ent_coef": 1.0, "scale_ent_coef": False}
# Only what differs from our defaults. A test compares the result with Stable-Baselines3's.
OWN: dict[str, dict[str, Any]] = {
    "ppo": {
        "learning_rate": 3e-4,
        "n_steps": 2048,
        "batch_size": 64,
        "recompute_advantages": False,
        "rescale_actions": False,
    },
    "vpg": {
        "learning_rate": 7e-4,
        "n_steps": 5,
        "gae_lambda": 1.0,
        "optimizer": "rmsprop",
        "rescale_actions": False,
    },
    "bdq": OFF_POLICY
    | {
        "learning_rate": 1e-4,
        "batch_size": 32,
        "train_freq": 4,
        "n_steps": 1,
        "target_update_interval": 10_000,
        "round_target_interval": True,
        "exploration_fraction": 0.1,
        "net_arch": (64, 64),
        "advantage_arch": (),
        "dueling": False,
        "double_q": False,
        "huber": True,
        "scale_trunk_gradient": False,
        "grad_clip": "global",
    },
    "td3": OFF_POLICY | {"tau": 0.005, "net_arch": (400, 300), "noise_std": 0.0, "ou_dt": 0.01},
    "sac": SOFT,
    "crossq": SOFT,
}
AFTER_A_LONE_CNN = {"ppo": (), "vpg": (), "bdq": (), "td3": (256, 256)}
ON_POLICY = ("ppo", "vpg")


def check_has_counterpart(algorithm: str) -> None:
    if algorithm not in OWN:
        raise OptionError(
            f"Stable-Baselines3 has no {algorithm}, so the preset sb3 applies only to "
            f"{', '.join(OWN)}."
        )


def for_environment(is_atari: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Options needed to make the environment. A user's encoder gets any image size as an image."""
    own = {"image_encoder": "auto"} if given.get("encoder") else {}
    return COMMON | own | (ATARI if is_atari else {})


def preset(
    algorithm: str, is_image: bool, is_dict: bool, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The preset's options, which depend on the observation's type and on the user's options."""
    options = for_environment(False, given) | OWN[algorithm]
    if is_dict:
        options["image_features"] = 256
    elif is_image and algorithm in AFTER_A_LONE_CNN and not given.get("encoder"):
        options["net_arch"] = AFTER_A_LONE_CNN[algorithm]
    if algorithm == "crossq" and "net_arch" not in given:
        options["critic_arch"] = (1024, 1024)
    return options
