"""TD3 in everyday Keras. The agent's actions are in [-1, 1].

python examples/ports/td3_keras.py                        trains on Pendulum
zoo check td3 examples/ports/td3_keras.py:Adapter         checks the update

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
    learning_rate: float = 2e-3
    adam_eps: float = 1e-8
    gamma: float = 0.98
    tau: float = 0.01
    batch_size: int = 128
    policy_delay: int = 2
    target_policy_noise: float = 0.2
    target_noise_clip: float = 0.5


def mlp(inputs, outputs, config, last=None):
    layers = [keras.layers.Dense(width, activation=config.activation) for width in config.hidden]
    return keras.Sequential([keras.Input([inputs]), *layers, keras.layers.Dense(outputs, last)])


def q(critic, obs, action):
    return critic(tf.concat([obs, action], axis=1))[:, 0]


def copy_of(network):
    clone = keras.models.clone_model(network)
    clone.set_weights(network.get_weights())
    return clone


class TD3:
    def __init__(self, obs_size, action_size, config):
        self.config, self.updates = config, 0
        self.actor = mlp(obs_size, action_size, config, last="tanh")
        self.critics = [mlp(obs_size + action_size, 1, config) for _ in range(2)]
        self.target_actor = copy_of(self.actor)
        self.target_critics = [copy_of(critic) for critic in self.critics]
        self.actor_optimizer = keras.optimizers.Adam(config.learning_rate, epsilon=config.adam_eps)
        self.critic_optimizer = keras.optimizers.Adam(config.learning_rate, epsilon=config.adam_eps)
        self.predict = tf.function(self.actor)

    def act(self, obs):
        return self.predict(np.float32([obs])).numpy()[0]

    def update(self, transitions, noise):
        """`noise` is a standard normal draw for each action in the batch."""
        self.updates += 1  # outside the tf.functions, where Python runs only once
        self.critic_step(*transitions, noise)
        if self.updates % self.config.policy_delay == 0:
            self.actor_step(transitions[0])
            self.move_targets()

    @tf.function
    def critic_step(self, obs, action, reward, next_obs, terminated, noise):
        config = self.config
        noise = config.target_policy_noise * noise
        noise = tf.clip_by_value(noise, -config.target_noise_clip, config.target_noise_clip)
        next_action = tf.clip_by_value(self.target_actor(next_obs) + noise, -1, 1)
        q1, q2 = (q(critic, next_obs, next_action) for critic in self.target_critics)
        target = reward + config.gamma * tf.where(terminated, 0.0, tf.minimum(q1, q2))
        with tf.GradientTape() as tape:
            errors = [q(critic, obs, action) - target for critic in self.critics]
            loss = sum(tf.reduce_mean(tf.square(error)) for error in errors)
        variables = self.critics[0].trainable_variables + self.critics[1].trainable_variables
        self.critic_optimizer.apply(tape.gradient(loss, variables), variables)

    @tf.function
    def actor_step(self, obs):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(q(self.critics[0], obs, self.actor(obs)))
        variables = self.actor.trainable_variables
        self.actor_optimizer.apply(tape.gradient(loss, variables), variables)

    @tf.function
    def move_targets(self):
        targets, networks = [self.target_actor, *self.target_critics], [self.actor, *self.critics]
        for target, network in zip(targets, networks, strict=True):
            for old, new in zip(target.weights, network.weights, strict=True):
                old.assign_add(self.config.tau * (new - old))


def train(env_id="Pendulum-v1", steps=12_000, seed=0):
    """Train, and give every episode's return."""
    config, rng = Config(), np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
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
