"""A model's settings, as our options."""

import warnings
from typing import Any

import numpy as np

from zoo.envs.spaces import tree
from zoo.envs.spaces.observations import is_bytes
from zoo.errors import OptionError, ZooWarning
from zoo.sb3.pipeline import Pipeline
from zoo.settings.sb3.translation import Translation, name_of
from zoo.settings.sb3.values import scheduled

ALGORITHMS = {
    "PPO": "ppo",
    "MaskablePPO": "ppo",
    "A2C": "vpg",
    "TD3": "td3",
    "SAC": "sac",
    "DQN": "bdq",
}
THEIR_PACKAGES = ("stable_baselines3.", "sb3_contrib.")
# The attributes that hold an argument of the same name.
ON_POLICY = (
    *("n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm"),
    *("normalize_advantage", "use_sde"),
)
OFF_POLICY = (
    *("buffer_size", "learning_starts", "batch_size", "tau", "gamma", "gradient_steps", "n_steps"),
    *("replay_buffer_class", "replay_buffer_kwargs", "use_sde"),
)
ATTRIBUTES = {
    "ppo": (*ON_POLICY, "batch_size", "n_epochs", "clip_range", "clip_range_vf", "target_kl"),
    "vpg": ON_POLICY,
    "td3": (*OFF_POLICY, "policy_delay", "target_policy_noise", "target_noise_clip"),
    "sac": (*OFF_POLICY, "ent_coef", "target_entropy", "target_update_interval"),
    "bdq": (
        *(*OFF_POLICY, "target_update_interval", "max_grad_norm", "exploration_fraction"),
        *("exploration_initial_eps", "exploration_final_eps"),
    ),
}


def class_name(model: Any) -> str:
    """The name of the nearest SB3 class, so that a user's subclass counts as its parent."""
    kinds = (x for x in type(model).__mro__ if x.__module__.startswith(THEIR_PACKAGES))
    name = next((kind.__name__ for kind in kinds), None)
    if name is None or not hasattr(model, "policy"):
        raise OptionError(
            f"from_sb3 takes a model, such as PPO.load('model.zip'), not {model!r}. It never opens "
            "the file itself, since that would run the pickles inside."
        )
    if name not in ALGORITHMS:
        raise OptionError(f"from_sb3 cannot take {name}. It takes {', '.join(ALGORITHMS)}.")
    return name


def own_extractor(model: Any) -> dict[str, Any]:
    """The user's own feature extractor becomes the agent's encoder."""
    kind = model.policy.features_extractor_class
    return {} if kind.__module__.startswith(THEIR_PACKAGES) else {"encoder": kind}


def translate(model: Any, pipeline: Pipeline, translation: Translation) -> None:
    policy, options = model.policy, translation.options
    if not type(policy).__module__.startswith(THEIR_PACKAGES):
        translation.lack("policy", f"{type(policy).__name__} is a class of your own")
    arguments = {key: getattr(model, key) for key in ATTRIBUTES[translation.algorithm]}
    arguments["learning_rate"] = model.lr_schedule
    arguments["policy_kwargs"] = model.policy_kwargs | {
        "net_arch": policy.net_arch,
        "features_extractor_class": policy.features_extractor_class,
        "optimizer_class": policy.optimizer_class,
        "optimizer_kwargs": policy.optimizer_kwargs,
    }
    arguments["policy_kwargs"].pop("use_sde", None)  # SAC copies the model's use_sde there
    has_cnn = any(".cnn." in name for name in policy.state_dict())
    if name_of(policy.features_extractor_class) == "CombinedExtractor" and not has_cnn:
        arguments["policy_kwargs"]["features_extractor_class"] = "FlattenExtractor"
    if not translation.on_policy:
        arguments["train_freq"] = model.train_freq.frequency, model.train_freq.unit.value
        _noise(model.action_noise, translation)
    options |= translation.algorithm_arguments(arguments)
    options |= {"n_envs": model.n_envs, "action_masks": class_name(model) == "MaskablePPO"}
    if model.seed is not None:
        options["seed"] = model.seed
    if (found := scheduled("clip_range_vf", options.get("clip_range_vf"))) and found[
        1
    ] != "constant":
        translation.lack("clip_range_vf", "a schedule for it", unless="clip_range_vf")
    if pipeline.stack is not None:
        options |= {"frame_stack": pipeline.stack.n_stack, "frame_padding": pipeline.padding()}
    if pipeline.normalizer is not None:
        _normalization(model, pipeline, translation)
    elif model.get_vec_normalize_env() or (
        translation.on_policy and model._last_original_obs is not None
    ):
        warnings.warn(
            "This model was trained with VecNormalize, which it does not have now. If that "
            "standardised observations, the agent will act badly: pass it as env.",
            ZooWarning,
            stacklevel=4,
        )


def _noise(noise: Any, translation: Translation) -> None:
    noise = getattr(noise, "base_noise", noise)
    if noise is None or "noise_std" in translation.given:
        return
    kind = {"NormalActionNoise": "gaussian", "OrnsteinUhlenbeckActionNoise": "ou"}
    name, unless = type(noise).__name__, "noise_std" if translation.algorithm == "td3" else None
    if name not in kind:
        translation.lack("action_noise", name, unless)
    elif np.any(noise._mu) or np.ptp(noise._sigma) or np.any(getattr(noise, "initial_noise", 0)):
        translation.lack(
            "action_noise", "a mean or a start other than 0, or several sigmas", unless
        )
    else:
        translation.noise(kind[name], float(np.max(noise._sigma)))
        if kind[name] == "ou":
            translation.options |= {"ou_theta": noise._theta, "ou_dt": noise._dt}


def _normalization(model: Any, pipeline: Pipeline, translation: Translation) -> None:
    normalizer = pipeline.normalizer
    names = "norm_obs", "norm_reward", "norm_obs_keys", "clip_obs", "clip_reward", "epsilon"
    translation.normalization({name: getattr(normalizer, name) for name in names})
    assert pipeline.space is not None
    for path, leaf in tree.leaves(pipeline.space, "observation"):
        if pipeline.statistics(path) is not None and is_bytes(leaf) and len(leaf.shape or ()) == 3:
            translation.options["obs_epsilon"] = normalizer.epsilon / 255**2  # we scale bytes first
    if normalizer.norm_reward and (normalizer.gamma, normalizer.epsilon) != (model.gamma, 1e-8):
        warnings.warn(
            f"VecNormalize measured returns with gamma {normalizer.gamma} and epsilon "
            f"{normalizer.epsilon}. If you train the agent further, they will be measured with "
            f"its own gamma, {model.gamma}, and 1e-08. How it acts now is not affected.",
            ZooWarning,
            stacklevel=5,
        )
