"""Double DQN in everyday PyTorch.

python examples/ports/dqn_torch.py                        trains on CartPole
zoo check dqn examples/ports/dqn_torch.py:Adapter         checks the update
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
    learning_rate: float = 1e-3
    adam_eps: float = 1e-8
    max_grad_norm: float = 10.0
    gamma: float = 0.99
    batch_size: int = 64
    target_update_interval: int = 100


def mlp(inputs, outputs, config):
    activation, layers = {"relu": nn.ReLU, "tanh": nn.Tanh}[config.activation], []
    for width in config.hidden:
        layers += [nn.Linear(inputs, width), activation()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class DQN:
    def __init__(self, obs_size, action_size, config):
        self.config, self.updates = config, 0
        self.q = mlp(obs_size, action_size, config)
        self.target_q = copy.deepcopy(self.q)
        self.optimizer = torch.optim.Adam(
            self.q.parameters(), config.learning_rate, eps=config.adam_eps
        )

    @torch.no_grad()
    def act(self, obs):
        return int(self.q(torch.as_tensor(obs, dtype=torch.float32)).argmax())

    def update(self, transitions):
        obs, action, reward, next_obs, terminated = map(torch.as_tensor, transitions)
        self.updates += 1
        if self.updates % self.config.target_update_interval == 0:
            self.target_q.load_state_dict(self.q.state_dict())

        with torch.no_grad():
            # The trained network picks the next action, and the target network values it.
            best = self.q(next_obs).argmax(1, keepdim=True)
            next_value = self.target_q(next_obs).gather(1, best).squeeze(1)
            target = reward + self.config.gamma * ~terminated * next_value
        q = self.q(obs).gather(1, action[:, None]).squeeze(1)
        loss = nn.functional.mse_loss(q, target)

        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.q.parameters(), self.config.max_grad_norm)
        self.optimizer.step()


def train(env_id="CartPole-v1", steps=30_000, seed=0):
    """Train, and give every episode's return."""
    config, rng = Config(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(env_id))
    obs, _ = env.reset(seed=seed)
    agent = DQN(len(obs), int(env.action_space.n), config)
    replay, scores = [], []

    for step in range(steps):
        epsilon = max(0.02, 1 - step / (0.2 * steps))
        action = rng.integers(env.action_space.n) if rng.random() < epsilon else agent.act(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        # A time limit is not part of the task, so replay keeps only `terminated`.
        replay.append(
            (np.float32(obs), action, np.float32(reward), np.float32(next_obs), terminated)
        )
        obs = next_obs
        if terminated or truncated:
            scores.append(info["episode"]["r"])
            obs, _ = env.reset()
        if step >= 1000 and step % 2 == 0:
            rows = [replay[i] for i in rng.integers(len(replay), size=config.batch_size)]
            agent.update([np.array(column) for column in zip(*rows, strict=True)])
    return scores


class Adapter:
    """What `zoo check` drives."""

    def __init__(self, setup):
        config = Config(**{field.name: setup[field.name] for field in fields(Config)})
        self.agent = DQN(setup.obs_size, setup.action_size, config)
        self.networks = {"q": self.agent.q, "target_q": self.agent.target_q}

    def update(self, batch):
        self.agent.update([batch.obs, batch.action, batch.reward, batch.next_obs, batch.terminated])


if __name__ == "__main__":
    print(f"Mean return of the last 10 episodes: {np.mean(train()[-10:]):.0f}")
