"""Double DQN in everyday Keras.

python examples/ports/dqn_keras.py                        trains on CartPole
zoo check dqn examples/ports/dqn_keras.py:Adapter         checks the update

The check finds one departure, keras_adam_epsilon: Keras's Adam puts epsilon in another place.
"""

from dataclasses import dataclass, fields

import gymnasium as gym
import keras
import numpy as np
import tensorflow as tf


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
    layers = [keras.layers.Dense(width, activation=config.activation) for width in config.hidden]
    return keras.Sequential([keras.Input([inputs]), *layers, keras.layers.Dense(outputs)])


class DQN:
    def __init__(self, obs_size, action_size, config):
        self.config, self.updates = config, 0
        self.q = mlp(obs_size, action_size, config)
        self.target_q = mlp(obs_size, action_size, config)
        self.target_q.set_weights(self.q.get_weights())
        self.optimizer = keras.optimizers.Adam(
            config.learning_rate, epsilon=config.adam_eps, global_clipnorm=config.max_grad_norm
        )
        self.predict = tf.function(self.q)

    def act(self, obs):
        return int(np.argmax(self.predict(np.float32([obs]))))

    def update(self, transitions):
        self.updates += 1  # outside the tf.function, where Python runs only once
        if self.updates % self.config.target_update_interval == 0:
            self.target_q.set_weights(self.q.get_weights())
        self.step(*transitions)

    @tf.function
    def step(self, obs, action, reward, next_obs, terminated):
        # The trained network picks the next action, and the target network values it.
        best = tf.argmax(self.q(next_obs), axis=1)
        next_value = tf.gather(self.target_q(next_obs), best, batch_dims=1)
        target = reward + self.config.gamma * tf.where(terminated, 0.0, next_value)
        with tf.GradientTape() as tape:
            q = tf.gather(self.q(obs), action, batch_dims=1)
            loss = tf.reduce_mean(tf.square(q - target))
        variables = self.q.trainable_variables
        self.optimizer.apply(tape.gradient(loss, variables), variables)


def train(env_id="CartPole-v1", steps=30_000, seed=0):
    """Train, and give every episode's return."""
    config, rng = Config(), np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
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
