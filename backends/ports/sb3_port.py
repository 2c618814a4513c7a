"""Stable-Baselines3, for `zoo check`."""

from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

torch.set_num_threads(1)


class Scripted(gym.Env[Any, Any]):
    """An environment that replays one column of a batch and ignores the actions."""

    def __init__(self, setup: Any) -> None:
        self.observation_space, self.action_space = setup.observation_space, setup.action_space

    def load(self, batch: Any, column: Any) -> None:
        names = "obs", "next_obs", "reward", "terminated", "truncated"
        self.obs, *outcomes = (batch[name][column] for name in names)
        self.outcomes, self.time = list(zip(*outcomes, strict=True)), 0

    def reset(self, **_: Any) -> Any:
        return self.obs[self.time % len(self.obs)], {}

    def step(self, action: Any) -> Any:
        self.time += 1
        return *self.outcomes[self.time - 1], {}


def build(kind: Any, setup: Any, copies: int, names: str, **given: Any) -> Any:
    """Build a model. `names` lists the setup's settings that have the same name in SB3."""
    policy: dict[str, Any] = {"net_arch": list(setup.hidden), "activation_fn": torch.nn.Tanh}
    if kind is sb3.A2C:
        given["rms_prop_eps"] = setup.adam_eps
    else:
        policy["optimizer_kwargs"] = {"eps": setup.adam_eps}
    given |= {name: setup[name] for name in ["learning_rate", "gamma", *names.split()]}
    envs = DummyVecEnv([lambda: Scripted(setup)] * copies)
    model = kind("MlpPolicy", envs, policy_kwargs=policy, device="cpu", **given)
    model.set_logger(Logger(None, []))
    return model


class VPG:
    """A2C. An update is one call of `learn`: a rollout of the given actions, and training."""

    kind: Any = sb3.A2C
    names = "n_steps gae_lambda ent_coef vf_coef max_grad_norm"

    def __init__(self, setup: Any) -> None:
        self.model = build(self.kind, setup, setup.n_envs, self.names)
        policy = self.model.policy
        self.networks = {
            "actor": [policy.mlp_extractor.policy_net, policy.action_net],
            "critic": [policy.mlp_extractor.value_net, policy.value_net],
            "log_std": getattr(policy, "log_std", None),
        }

    def update(self, batch: Any) -> None:
        for column, env in enumerate(self.model.env.envs):
            env.load(batch, np.s_[:, column])
        actions = list(torch.as_tensor(batch.action))
        with mock.patch.object(self.model.policy.action_dist, "sample", side_effect=actions):
            self.model.learn(batch.reward.size)


class PPO(VPG):
    kind = sb3.PPO
    names = VPG.names + " n_epochs batch_size clip_range target_kl"

    def update(self, batch: Any) -> None:
        steps, copies = batch.reward.shape
        orders = batch.order % copies * steps + batch.order // copies  # SB3's rows are env-major
        with mock.patch("numpy.random.permutation", side_effect=list(orders)):
            super().update(batch)


class OffPolicy:
    """Each transition has its own environment, so an update is one step of `learn`."""

    def __init__(self, kind: Any, setup: Any, names: str, **given: Any) -> None:
        size = setup.batch_size
        given |= {"buffer_size": size, "learning_starts": 0, "train_freq": 1, "gradient_steps": 1}
        self.model = build(kind, setup, size, names + " batch_size", **given)

    def update(self, batch: Any) -> None:
        model, size = self.model, len(batch.obs)
        for row, env in enumerate(model.env.envs):
            env.load(batch, np.s_[row : row + 1])
        model._last_obs = None  # makes `learn` reset the environments while keeping its counters
        every_row = [np.zeros(size, int), np.arange(size)]  # sampled time and environment indices
        with (
            mock.patch.object(model, "_sample_action", return_value=(batch.action, batch.action)),
            mock.patch("numpy.random.randint", side_effect=every_row),
        ):
            model.learn(size, reset_num_timesteps=False)


class DQN(OffPolicy):
    def __init__(self, setup: Any) -> None:
        interval = setup.target_update_interval * setup.batch_size  # SB3 counts transitions
        super().__init__(sb3.DQN, setup, "max_grad_norm", target_update_interval=interval)
        self.networks = {"q": self.model.q_net, "target_q": self.model.q_net_target}


def critics(model: Any) -> dict[str, Any]:
    names = "critic1", "critic2", "target_critic1", "target_critic2"
    networks = *model.critic.q_networks, *model.critic_target.q_networks
    return dict(zip(names, networks, strict=True))


class TD3(OffPolicy):
    def __init__(self, setup: Any) -> None:
        super().__init__(sb3.TD3, setup, "tau policy_delay target_policy_noise target_noise_clip")
        actors = {"actor": self.model.actor, "target_actor": self.model.actor_target}
        self.networks = actors | critics(self.model)

    def update(self, batch: Any) -> None:
        def normal(tensor: torch.Tensor, mean: float, std: float) -> torch.Tensor:
            return tensor.copy_(mean + std * torch.as_tensor(batch.noise))

        with mock.patch.object(torch.Tensor, "normal_", normal):
            super().update(batch)


class SAC(OffPolicy):
    def __init__(self, setup: Any) -> None:
        super().__init__(sb3.SAC, setup, "tau target_entropy")
        model = self.model
        model.ent_coef_optimizer.param_groups[0]["eps"] = setup.adam_eps  # SB3 has no such option
        self.networks = {"actor": model.actor, "log_alpha": model.log_ent_coef} | critics(model)

    def update(self, batch: Any) -> None:
        draws = map(torch.as_tensor, (batch.noise, batch.next_noise))
        with mock.patch("torch.distributions.normal._standard_normal", side_effect=draws):
            super().update(batch)
