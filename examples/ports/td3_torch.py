"""TD3 in everyday PyTorch. The agent's actions are in [-1, 1].

python examples/ports/td3_torch.py                        trains on Pendulum
zoo check td3 examples/ports/td3_torch.py:Adapter         checks the update
"""

import copy
from dataclasses import dataclass, fields

import gymnasium as gym
import numpy as np
import torch
from torch import nn


@dataclass
class Config:
    hidden: tuple = (64, 64)
    activation: str = "relu"
    learning_rate: float = 2e-3
    adam_eps: float = 1e-8
    gamma: float = 0.98
    tau: float = 0.01
    batch_size: int = 128
    policy_delay: int = 2
    target_policy_noise: float = 0.2
    target_noise_clip: float = 0.5


def mlp(inputs, outputs, config):
    activation, layers = {"relu": nn.ReLU, "tanh": nn.Tanh}[config.activation], []
    for width in config.hidden:
        layers += [nn.Linear(inputs, width), activation()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def q(critic, obs, action):
    return critic(torch.cat([obs, action], dim=1)).squeeze(1)


class TD3:
    def __init__(self, obs_size, action_size, config):
        self.config, self.updates = config, 0
        self.actor = mlp(obs_size, action_size, config).append(nn.Tanh())
        self.critics = nn.ModuleList(mlp(obs_size + action_size, 1, config) for _ in range(2))
        self.target_actor = copy.deepcopy(self.actor)
        self.target_critics = copy.deepcopy(self.critics)
        adam = {"lr": config.learning_rate, "eps": config.adam_eps}
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters(), **adam)
        self.critic_optimizer = torch.optim.Adam(self.critics.parameters(), **adam)

    @torch.no_grad()
    def act(self, obs):
        return self.actor(torch.as_tensor(obs, dtype=torch.float32)).numpy()

    def update(self, transitions, noise):
        """`noise` is a standard normal draw for each action in the batch."""
        obs, action, reward, next_obs, terminated = map(torch.as_tensor, transitions)
        self.updates += 1
        self.critic_step(obs, action, reward, next_obs, terminated, torch.as_tensor(noise))
        if self.updates % self.config.policy_delay == 0:
            self.actor_step(obs)
            self.follow(self.target_actor, self.actor)
            self.follow(self.target_critics, self.critics)

    def critic_step(self, obs, action, reward, next_obs, terminated, noise):
        config = self.config
        with torch.no_grad():
            noise = config.target_policy_noise * noise
            noise = noise.clamp(-config.target_noise_clip, config.target_noise_clip)
            next_action = (self.target_actor(next_obs) + noise).clamp(-1, 1)
            q1, q2 = (q(critic, next_obs, next_action) for critic in self.target_critics)
            target = reward + config.gamma * ~terminated * torch.min(q1, q2)
        values = [q(critic, obs, action) for critic in self.critics]
        loss = sum(nn.functional.mse_loss(value, target) for value in values)
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()

    def actor_step(self, obs):
        loss = -q(self.critics[0], obs, self.actor(obs)).mean()
        self.actor_optimizer.zero_grad()
        loss.backward()
        self.actor_optimizer.step()

    @torch.no_grad()
    def follow(self, target, network):
        for old, new in zip(target.parameters(), network.parameters(), strict=True):
            old += self.config.tau * (new - old)


def train(env_id="Pendulum-v1", steps=12_000, seed=0):
    """Train, and give every episode's return."""
    config, rng = Config(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(env_id))
    obs, _ = env.reset(seed=seed)
    low, high = env.action_space.low, env.action_space.high
    agent = TD3(len(obs), len(low), config)
    replay, scores = [], []

    for step in range(steps):
        if step < 1000:
            action = rng.uniform(-1, 1, len(low))
        else:
            action = np.clip(agent.act(obs) + rng.normal(0, 0.1, len(low)), -1, 1)
        scaled = low + (action + 1) / 2 * (high - low)
        next_obs, reward, terminated, truncated, info = env.step(scaled)
        # A time limit is not part of the task, so replay keeps only `terminated`.
        replay.append((*map(np.float32, (obs, action, reward, next_obs)), terminated))
        obs = next_obs
        if terminated or truncated:
            scores.append(info["episode"]["r"])
            obs, _ = env.reset()
        if step >= 1000:
            rows = [replay[i] for i in rng.integers(len(replay), size=config.batch_size)]
            noise = rng.standard_normal((config.batch_size, len(low)), np.float32)
            agent.update([np.array(column) for column in zip(*rows, strict=True)], noise)
    return scores


class Adapter:
    """What `zoo check` drives."""

    def __init__(self, setup):
        config = Config(**{field.name: setup[field.name] for field in fields(Config)})
        agent = self.agent = TD3(setup.obs_size, setup.action_size, config)
        self.networks = {
            "actor": agent.actor,
            "critic1": agent.critics[0],
            "critic2": agent.critics[1],
            "target_actor": agent.target_actor,
            "target_critic1": agent.target_critics[0],
            "target_critic2": agent.target_critics[1],
        }

    def update(self, batch):
        transitions = batch.obs, batch.action, batch.reward, batch.next_obs, batch.terminated
        self.agent.update(transitions, batch.noise)


if __name__ == "__main__":
    print(f"Mean return of the last 10 episodes: {np.mean(train()[-10:]):.0f}")
