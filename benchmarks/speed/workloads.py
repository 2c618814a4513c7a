"""The speed workloads: settings that every library is given, under Stable-Baselines3's names."""

from dataclasses import dataclass, field
from typing import Any

STEADY_RUN = 1_000_000  # the run length that compilation and schedules are settled for


@dataclass(frozen=True)
class Workload:
    algorithm: str
    env: str
    warm_up: int  # steps before the clock starts
    chunk: int  # whole updates' worth of steps, taken between looks at the clock
    settings: dict[str, Any]
    ours: dict[str, Any] = field(default_factory=dict)  # what makes our network the peer's
    target: float | None = None  # times Stable-Baselines3
    sbx: bool = True
    turns: int = 6


# What the peers do, where our presets or defaults do otherwise.
ON_POLICY = {
    "net_arch": (64, 64),
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "learning_rate": 3e-4,
    "ent_coef": 0.0,
    "vf_coef": 0.5,
}
PLAIN = {
    "normalize_obs": False,
    "normalize_reward": False,
    "grad_clip": "global",
    "lr_schedule": "constant",
    "activation": "tanh",
    "log_std_init": 0.0,
}
PLAIN_PPO = PLAIN | {"recompute_advantages": False, "clip_schedule": "constant"}
PLAIN_DQN = {"value_arch": (), "advantage_arch": (), "grad_clip": "global", "normalize_obs": False}
PLAIN_TD3 = {"normalize_obs": False, "lr_schedule": "constant", "noise_std": 0.1, "n_steps": 1}
PLAIN_TD3 |= {"gamma": 0.99, "tau": 0.005, "target_policy_noise": 0.2, "head_scale": 1.0}
PLAIN_SAC = {"normalize_obs": False, "normalize_reward": False}
DQN = {
    "n_envs": 1,
    "net_arch": (64, 64),
    "batch_size": 64,
    "train_freq": 4,
    "gradient_steps": 1,
    "n_steps": 1,
    "learning_starts": 100,
    "target_update_interval": 1000,
    "buffer_size": 1_000_000,
    "exploration_initial_eps": 0.05,
    "exploration_final_eps": 0.05,
}
TD3 = {
    "n_envs": 1,
    "net_arch": (256, 256),
    "batch_size": 256,
    "train_freq": 1,
    "gradient_steps": 1,
    "learning_starts": 100,
    "buffer_size": 1_000_000,
}

WORKLOADS = {
    "ppo-cartpole": Workload(
        "ppo", "CartPole-v1", 2048, 4096,
        ON_POLICY | {"n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 4}, PLAIN_PPO, 3,
    ),
    "ppo-cheetah": Workload(
        "ppo", "HalfCheetah-v5", 2048, 2048,
        ON_POLICY | {"n_envs": 1, "n_steps": 2048, "batch_size": 64, "n_epochs": 10}, PLAIN_PPO, 5,
        turns=4,
    ),
    "vpg-cartpole": Workload(
        "vpg", "CartPole-v1", 400, 4000,
        ON_POLICY | {"n_envs": 8, "n_steps": 5}, PLAIN, 2.5, sbx=False,
    ),
    "td3-cheetah": Workload("td3", "HalfCheetah-v5", 120, 50, TD3, PLAIN_TD3, 2),
    "sac-cheetah": Workload("sac", "HalfCheetah-v5", 120, 50, TD3, PLAIN_SAC, 3),
    "bdq-cartpole": Workload(
        "bdq", "CartPole-v1", 200, 1000, DQN,
        PLAIN_DQN, 2.5,
    ),
    "vpg-pong": Workload(  # long enough for a game in each environment, since a reset is dear
        "vpg", "ALE/Pong-v5", 80, 800, {"n_envs": 8, "n_steps": 5}, {}, 1.3, sbx=False, turns=10
    ),
}  # fmt: skip

PRESETS = [
    ("ppo", "CartPole-v1"),
    ("vpg", "CartPole-v1"),
    ("bdq", "CartPole-v1"),
    ("td3", "Pendulum-v1"),
]


def preset_workload(algorithm: str, env: str) -> Workload:
    """A shipped preset, whole, with the settings that decide its cost spelled out for the peer."""
    import zoo
    from zoo.settings.presets import preset

    options = zoo.make(algorithm, env).options.model_dump()
    names = ["n_envs", "net_arch", "gamma", "learning_rate", "n_steps", "batch_size", "n_epochs"]
    names += ["gae_lambda", "train_freq", "gradient_steps", "learning_starts", "buffer_size"]
    names += ["tau", "target_update_interval", "exploration_fraction"]
    settings = {name: options[name] for name in names if name in options}
    if algorithm == "bdq":  # the peer has no streams: one layer stands for ours
        settings["net_arch"] += options["advantage_arch"]
    return Workload(algorithm, env, 0, preset(algorithm, env)["total_steps"], settings)
