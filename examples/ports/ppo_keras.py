"""PPO in everyday Keras, for discrete or continuous actions.

python examples/ports/ppo_keras.py                        trains on CartPole
zoo check ppo examples/ports/ppo_keras.py:Adapter         checks the update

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
    layers = [keras.layers.Dense(width, activation="tanh") for width in hidden]
    return keras.Sequential([keras.Input([inputs]), *layers, keras.layers.Dense(outputs)])


class PPO:
    def __init__(self, obs_size, action_size, discrete, config):
        self.config, self.discrete = config, discrete
        self.actor = mlp(obs_size, config.hidden, action_size)
        self.critic = mlp(obs_size, config.hidden, 1)
        self.log_std = keras.Variable(np.zeros(action_size, "float32"))
        self.variables = self.actor.trainable_variables + self.critic.trainable_variables
        if not discrete:
            self.variables.append(self.log_std)
        self.optimizer = keras.optimizers.Adam(
            config.learning_rate, epsilon=config.adam_eps, global_clipnorm=config.max_grad_norm
        )

    def score(self, obs, action):
        """Each action's log-probability, and the policy's entropy there: both [B]."""
        if self.discrete:
            log_p = tf.nn.log_softmax(self.actor(obs))
            entropy = -tf.reduce_sum(tf.exp(log_p) * log_p, axis=1)
            return tf.gather(log_p, action, batch_dims=1), entropy
        z = (action - self.actor(obs)) / tf.exp(self.log_std)
        log_width = tf.zeros_like(z) + self.log_std + 0.5 * np.log(2 * np.pi)
        log_prob, entropy = -0.5 * z**2 - log_width, 0.5 + log_width
        return tf.reduce_sum(log_prob, axis=1), tf.reduce_sum(entropy, axis=1)

    @tf.function
    def sample(self, obs):
        head = self.actor(obs)
        if self.discrete:
            return tf.random.categorical(head, 1)[:, 0]
        return head + tf.exp(self.log_std) * tf.random.normal(tf.shape(head))

    def act(self, obs):
        return self.sample(obs).numpy()

    def value(self, obs):
        return self.critic(obs.reshape(-1, obs.shape[-1])).numpy().reshape(obs.shape[:-1])

    def estimate(self, obs, reward, next_obs, terminated, truncated):
        """Generalised advantage estimates and returns, for a rollout [T, N]."""
        gamma, lam = self.config.gamma, self.config.gae_lambda
        value, next_value = self.value(obs), self.value(next_obs)
        # A time limit is not part of the task, so the state that it cuts off keeps its value.
        delta = reward + gamma * next_value * ~terminated - value
        ended = terminated | truncated
        advantage, following = np.zeros_like(delta), 0.0
        for t in reversed(range(len(delta))):
            following = advantage[t] = delta[t] + gamma * lam * ~ended[t] * following
        return advantage, advantage + value

    def update(self, rollout, orders):
        """Learn from a rollout. `orders` has one shuffle of its T * N steps for each epoch."""
        obs, action, reward, next_obs, terminated, truncated = rollout
        advantage, returns = self.estimate(obs, reward, next_obs, terminated, truncated)
        obs, action, advantage, returns = map(np.concatenate, (obs, action, advantage, returns))
        old_log_prob = self.score(obs, action)[0].numpy()
        samples = obs, action, old_log_prob, advantage, returns
        for order in orders:
            for start in range(0, len(order), self.config.batch_size):
                rows = order[start : start + self.config.batch_size]
                self.step(*(column[rows] for column in samples))

    @tf.function
    def step(self, obs, action, old_log_prob, advantage, returns):
        config, n = self.config, len(advantage)
        deviation = tf.math.reduce_std(advantage) * (n / (n - 1)) ** 0.5  # reduce_std divides by n
        advantage = (advantage - tf.reduce_mean(advantage)) / (deviation + 1e-8)
        with tf.GradientTape() as tape:
            log_prob, entropy = self.score(obs, action)
            ratio = tf.exp(log_prob - old_log_prob)
            clipped = tf.clip_by_value(ratio, 1 - config.clip_range, 1 + config.clip_range)
            policy_loss = -tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage))
            value_loss = tf.reduce_mean(tf.square(self.critic(obs)[:, 0] - returns))
            bonus = config.ent_coef * tf.reduce_mean(entropy)
            loss = policy_loss - bonus + config.vf_coef * value_loss
        self.optimizer.apply(tape.gradient(loss, self.variables), self.variables)


def train(env_id="CartPole-v1", steps=40_000, seed=0):
    """Train, and give every episode's return."""
    config, rng = Config(), np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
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
