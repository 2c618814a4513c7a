"""Hints that point from a Stable-Baselines3 or RL Zoo name to its equivalent here."""

import re
from collections.abc import Mapping
from typing import Any

from zoo.errors import OptionError

NO_SDE = "There is no gSDE here. For smoother noise in sac and crossq, see `noise_correlation`."
BY_SPACE = "The observation space picks the network; see `image_encoder` and `encoder`."
NORMALIZE = "Use `normalize_obs` and `normalize_reward`."
NOISE = "For td3 and naf, use `noise_std`, and `exploration` for its kind."
HINDSIGHT = "For hindsight replay, use `her`. For priorities, use `prioritized`."
OPTIMIZER = "See `adam_eps`, `weight_decay` and, for ppo and vpg, `optimizer`."
WRAPPERS = "Use `wrappers`."
LOGS = "Logs, TensorBoard's among them, go to the run directory: use `out`."
# An option in backticks is shown as a keyword or as a flag.
POINTERS = {
    "policy": BY_SPACE,
    "policy_kwargs": (
        "Its entries are options here: `net_arch`, `critic_arch`, `activation`, `init`, "
        "`log_std_init`, `encoder` and `encoder_kwargs`."
    ),
    "activation_fn": "Use `activation`, with a name such as relu.",
    "ortho_init": "Use `init`: orthogonal, or torch with a `head_scale` of 1.",
    "features_extractor_class": "Use `encoder`.",
    "features_extractor_kwargs": "Use `encoder_kwargs`, or `image_features` for the CNN's width.",
    "features_dim": "Use `image_features`.",
    "cnn_output_dim": "Use `image_features`.",
    "share_features_extractor": "Actor and critic share the encoder only in ppo and vpg.",
    "normalize_images": BY_SPACE,
    "n_critics": "There are always two critics.",
    "optimizer_class": OPTIMIZER,
    "optimizer_kwargs": OPTIMIZER,
    "use_rms_prop": "Use `optimizer`: rmsprop or adam.",
    **dict.fromkeys(("use_sde", "sde_sample_freq", "use_sde_at_warmup"), NO_SDE),
    **dict.fromkeys(("full_std", "use_expln", "squash_output", "clip_mean"), NO_SDE),
    "lstm_hidden_size": "Use `memory` and `memory_size`.",
    **dict.fromkeys(("normalize", "normalize_kwargs", "vec_normalize"), NORMALIZE),
    "norm_obs": "Use `normalize_obs`.",
    "norm_reward": "Use `normalize_reward`.",
    "norm_obs_keys": "Use `normalize_keys`.",
    "clip_reward": "VecNormalize's is `scaled_reward_clip`, and Atari's is `reward_clip`.",
    "epsilon": "VecNormalize's is `obs_epsilon`, and Adam's is `adam_eps`.",
    "n_stack": "Use `frame_stack`.",
    "terminal_on_life_loss": "Use `atari_life_loss`.",
    **dict.fromkeys(("action_noise", "noise_type"), NOISE),
    **dict.fromkeys(("replay_buffer_class", "replay_buffer_kwargs"), HINDSIGHT),
    **dict.fromkeys(("n_sampled_goal", "goal_selection_strategy"), "Use `her`."),
    **dict.fromkeys(("rollout_buffer_class", "rollout_buffer_kwargs"), "It cannot be replaced."),
    "optimize_memory_usage": "Leave it out: replay always holds each observation once.",
    **dict.fromkeys(("env_wrapper", "wrapper_class", "wrapper_kwargs"), WRAPPERS),
    "vec_env_wrapper": "Use `wrappers`, which go around each environment.",
    "vec_env_cls": "Use `vec_env`: sync or subprocess.",
    **dict.fromkeys(("monitor_kwargs", "info_keywords"), "Use `log_info`."),
    **dict.fromkeys(("n_timesteps", "total_timesteps"), "Use `total_steps`."),
    **dict.fromkeys(("tensorboard_log", "tb_log_name", "log_folder", "monitor_dir"), LOGS),
    **dict.fromkeys(("log_path", "save_path", "best_model_save_path"), LOGS),
    **dict.fromkeys(("log_interval", "stats_window_size"), "See `log_freq`."),
    **dict.fromkeys(
        ("verbose", "progress_bar", "progress"),
        "The command shows its progress, and so does agent.learn(progress=True).",
    ),
    "callback": "Pass a function to agent.learn, or see `stop_at` and `checkpoint_freq`.",
    "reset_num_timesteps": "The step count is never reset. For a new run, use `init_from`.",
    "n_eval_episodes": "Use `eval_episodes`.",
    "save_freq": "Use `checkpoint_freq`.",
    "reward_threshold": "Use `stop_at`.",
    "max_no_improvement_evals": "Use `stop_patience`.",
    "num_threads": "Use `threads`.",
    "trained_agent": "Use `init_from` for a run, or zoo.from_sb3 for a Stable-Baselines3 model.",
    **dict.fromkeys(("algo", "env_id"), "The algorithm and the environment come first, unnamed."),
    "conf_file": "Use `config`.",
    "hyperparams": "Give each as an option of its own, or all in a file as `config`.",
    "gym_packages": "Name the environment as module:Id.",
}
# For the methods of an agent.
ARGUMENTS = {
    "total_timesteps": "Pass `steps`.",
    "progress_bar": "Pass `progress`.",
    "action_masks": "Pass `action_mask`.",
    **dict.fromkeys(("state", "episode_start"), "agent.actor() keeps the state between steps."),
}


def pointer(name: str) -> str:
    """The hint for this name, with a leading space, or "". For a flag, options appear as flags."""
    text = POINTERS.get(name.removeprefix("--").replace("-", "_"))
    if text is None:
        return ""
    if name.startswith("--"):
        text = text.replace("`total_steps`", "`steps`")
        return " " + re.sub(r"`(\w+)`", lambda found: f"--{found[1].replace('_', '-')}", text)
    return " " + text.replace("`", "'")


def pointer_for_value(name: str, value: Any) -> str:
    """The hint for an option that both libraries have, if its value is in an SB3-only form."""
    is_theirs = {
        "learning_rate": callable(value) or str(value).startswith("lin_"),
        "clip_range": callable(value) or str(value).startswith("lin_"),
        "net_arch": not callable(value) and "pi" in str(value),
        "ent_coef": str(value).startswith("auto_"),
        "train_freq": isinstance(value, list | tuple),
    }
    instead = {
        "learning_rate": "lr_schedule",
        "clip_range": "clip_schedule",
        "net_arch": "critic_arch",
        "ent_coef": "initial_ent_coef",
    }
    if not is_theirs.get(name):
        return ""
    see = f"See {instead[name]}" if name in instead else "Give a number of steps"
    hint = f" {see}, or set preset to sb3 to write it as Stable-Baselines3 does."
    if callable(value):
        hint += (
            f" A function for {instead[name]} differs in two ways: it takes the progress made, "
            f"from 0 to 1, not the progress that remains, and it returns a factor of {name}, not "
            "the value itself."
        )
    return hint


def refuse_arguments(method: str, arguments: Mapping[str, Any]) -> None:
    """Raise for a keyword that the method does not take, with a hint if it is an SB3 name."""
    for name in arguments:
        hint = f" {ARGUMENTS[name]}".replace("`", "'") if name in ARGUMENTS else pointer(name)
        if not hint:
            raise TypeError(f"{method}() got an unexpected keyword argument {name!r}")
        raise OptionError(f"{method} has no argument {name!r}.{hint}")
