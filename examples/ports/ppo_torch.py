"""PPO in everyday PyTorch, for discrete or continuous actions.

python examples/ports/ppo_torch.py                        trains on CartPole
zoo check ppo examples/ports/ppo_torch.py:Adapter         checks the update
"""

from dataclasses import dataclass, fields

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical, Normal


@dataclass
class Config:
    hidden: tuple = (64, 64)
    learning_rate: float = 1e-3
    adam_eps: float = 1e-5
    max_grad_norm: float = 0.5
    gamma: float = 0.98
    gae_lambda: float = 0.8
    clip_range: float = 0.2
    ent_coef: float = 0.0
    vf_coef: float = 0.5
    n_envs: int = 8
    n_steps: int = 64
    n_epochs: int = 8
    batch_size: int = 128


def mlp(inputs, hidden, outputs):
    layers = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.Tanh()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class PPO:
    def __init__(self, obs_size, action_size, discrete, config):
        self.config, self.discrete = config, discrete
        self.actor = mlp(obs_size, config.hidden, action_size)
        self.critic = mlp(obs_size, config.hidden, 1)
        self.log_std = nn.Parameter(torch.zeros(action_size))  # unused if actions are discrete
        self.parameters = [*self.actor.parameters(), *self.critic.parameters(), self.log_std]
        self.optimizer = torch.optim.Adam(
            self.parameters, config.learning_rate, eps=config.adam_eps
        )

    def policy(self, obs):
        if self.discrete:
            return Categorical(logits=self.actor(obs))
        return Normal(self.actor(obs), self.log_std.exp())

    def score(self, obs, action):
        """Each action's log-probability, and the policy's entropy there: both [B]."""
        policy = self.policy(obs)
        log_prob, entropy = policy.log_prob(action), policy.entropy()
        if self.discrete:
            return log_prob, entropy
        return log_prob.sum(-1), entropy.sum(-1)

    @torch.no_grad()
    def act(self, obs):
        return self.policy(torch.as_tensor(obs, dtype=torch.float32)).sample().numpy()

    @torch.no_grad()
    def estimate(self, obs, reward, next_obs, terminated, truncated):
        """Generalised advantage estimates and returns, for a rollout [T, N]."""
        gamma, lam = self.config.gamma, self.config.gae_lambda
        value, next_value = self.critic(obs).squeeze(-1), self.critic(next_obs).squeeze(-1)
        # A time limit is not part of the task, so the state that it cuts off keeps its value.
        delta = reward + gamma * next_value * ~terminated - value
        ended = terminated | truncated
        advantage, following = torch.zeros_like(delta), 0.0
        for t in reversed(range(len(delta))):
            following = advantage[t] = delta[t] + gamma * lam * ~ended[t] * following
        return advantage, advantage + value

    def update(self, rollout, orders):
        """Learn from a rollout. `orders` has one shuffle of its T * N steps for each epoch."""
        obs, action, reward, next_obs, terminated, truncated = map(torch.as_tensor, rollout)
        advantage, returns = self.estimate(obs, reward, next_obs, terminated, truncated)
        obs, action = obs.flatten(0, 1), action.flatten(0, 1)
        advantage, returns = advantage.flatten(), returns.flatten()
        with torch.no_grad():
            old_log_prob, _ = self.score(obs, action)
        samples = obs, action, old_log_prob, advantage, returns
        for order in orders:
            for rows in torch.as_tensor(order).split(self.config.batch_size):
                self.step(*(column[rows] for column in samples))

    def step(self, obs, action, old_log_prob, advantage, returns):
        config = self.config
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_prob, entropy = self.score(obs, action)
        ratio = (log_prob - old_log_prob).exp()
        clipped = ratio.clamp(1 - config.clip_range, 1 + config.clip_range)
        policy_loss = -torch.min(ratio * advantage, clipped * advantage).mean()
        value_loss = (self.critic(obs).squeeze(-1) - returns).square().mean()
        loss = policy_loss - config.ent_coef * entropy.mean() + config.vf_coef * value_loss

        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters, config.max_grad_norm)
        self.optimizer.step()


def train(env_id="CartPole-v1", steps=40_000, seed=0):
    """Train, and give every episode's return."""
    config, rng = Config(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    envs = [gym.wrappers.RecordEpisodeStatistics(gym.make(env_id)) for _ in range(config.n_envs)]
    space = envs[0].action_space
    discrete = isinstance(space, gym.spaces.Discrete)
    obs = np.stack([env.reset(seed=int(rng.integers(2**31)))[0] for env in envs], dtype="float32")
    agent = PPO(obs.shape[1], space.n if discrete else space.shape[0], discrete, config)
    size, scores = config.n_steps * config.n_envs, []

    for _ in range(steps // size):
        rows = []
        for _ in range(config.n_steps):
            action = agent.act(obs)
            bounded = action if discrete else action.clip(space.low, space.high)
            results = [env.step(bounded[i]) for i, env in enumerate(envs)]
            next_obs, reward, terminated, truncated, infos = zip(*results, strict=True)
            rows.append(
                (obs, action, np.float32(reward), np.float32(next_obs), terminated, truncated)
            )
            obs = np.float32(next_obs)
            for i, info in enumerate(infos):
                if "episode" in info:
                    scores.append(info["episode"]["r"])
                    obs[i] = envs[i].reset()[0]
        rollout = [np.array(column) for column in zip(*rows, strict=True)]
        agent.update(rollout, [rng.permutation(size) for _ in range(config.n_epochs)])
    return scores


class Adapter:
    """What `zoo check` drives."""

    def __init__(self, setup):
        config = Config(**{field.name: setup[field.name] for field in fields(Config)})
        agent = self.agent = PPO(setup.obs_size, setup.action_size, setup.discrete, config)
        self.networks = {"actor": agent.actor, "critic": agent.critic, "log_std": agent.log_std}

    def update(self, batch):
        names = "obs", "action", "reward", "next_obs", "terminated", "truncated"
        self.agent.update([batch[name] for name in names], batch.order)


if __name__ == "__main__":
    print(f"Mean return of the last 10 episodes: {np.mean(train()[-10:]):.0f}")
