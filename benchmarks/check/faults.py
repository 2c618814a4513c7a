"""Faults, as edits to the source of the examples and of Stable-Baselines3.

Each has the name that the check should give it, and pairs of old and new text. A pair for
Stable-Baselines3 starts with its file. None of this uses the check's own reference.
"""

# ruff: noqa: E501
# fmt: off
Edits = dict[str, list[tuple[str, ...]]]

ZERO = "        self.optimizer.zero_grad()\n"
TORCH_OPTIMIZER: Edits = {
    "rmsprop": [("torch.optim.Adam", "torch.optim.RMSprop")],
    "weight_decay": [("torch.optim.Adam", "torch.optim.AdamW")],
    "adam_beta2": [("torch.optim.Adam(", "(lambda *a, **k: torch.optim.Adam(*a, betas=(0.9, 0.95), **k))(")],
    "adam_eps": [("config.adam_eps", "1e-8")],
    "learning_rate": [("config.learning_rate", "0.007")],
}

PPO_TORCH: Edits = TORCH_OPTIMIZER | {
    "truncation_is_terminal": [("next_value * ~terminated", "next_value * ~(terminated | truncated)")],
    "termination_ignored": [("next_value * ~terminated", "next_value")],
    "bootstrap_from_reset": [("        # A time limit is not part of the task, so the state", "        next_value = torch.cat([value[1:], next_value[-1:]])\n        #")],
    "gae_across_episodes": [(" * ~ended[t]", "")],
    "gae_across_truncation": [("ended = terminated | truncated", "ended = terminated")],
    "reward_clip": [("delta = reward +", "delta = reward.clamp(-1, 1) +")],
    "one_step_returns": [("advantage + value", "delta + value")],
    "no_advantage_normalization": [("(advantage - advantage.mean()) / (advantage.std() + 1e-8)", "advantage")],
    "advantages_normalized_per_rollout": [("(advantage - advantage.mean()) / (advantage.std() + 1e-8)", "advantage"), ("        samples = obs,", "        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)\n        samples = obs,")],
    "no_bessel_correction": [("advantage.std()", "advantage.std(correction=0)")],
    "entropy_penalized": [("policy_loss - config.ent_coef", "policy_loss + config.ent_coef")],
    "entropy_averaged_over_dimensions": [("entropy.sum(-1)", "entropy.mean(-1)")],
    "log_prob_averaged": [("log_prob.sum(-1)", "log_prob.mean(-1)")],
    "clipped_action_scored": [("policy.log_prob(action)", "policy.log_prob(action if self.discrete else action.clamp(-1, 1))")],
    "softmax_twice": [("logits=self.actor(obs)", "logits=self.actor(obs).softmax(-1)")],
    "squashed_mean": [("Normal(self.actor(obs)", "Normal(self.actor(obs).tanh()")],
    "frozen_log_std": [("self.critic.parameters(), self.log_std]", "self.critic.parameters()]")],
    "old_policy_recomputed": [("(log_prob - old_log_prob)", "(log_prob - log_prob.detach())")],
    "clip_without_minimum": [("torch.min(ratio * advantage, clipped * advantage)", "(clipped * advantage)")],
    "no_shuffle": [("torch.as_tensor(order)", "torch.arange(len(order))")],
    "half_value_loss": [("value_loss = ", "value_loss = 0.5 * ")],
    "broadcast_value_loss": [("self.critic(obs).squeeze(-1) - returns", "self.critic(obs) - returns")],
    "clip_by_value": [("clip_grad_norm_", "clip_grad_value_")],
    "gradients_accumulate": [(ZERO, "")],
    "relu_activation": [("nn.Tanh()", "nn.ReLU()")],
    "gamma": [("self.config.gamma", "0.93")],
    "gae_lambda": [("self.config.gae_lambda", "0.9")],
    "clip_range": [("1 - config.clip_range, 1 + config.clip_range", "0.75, 1.25")],
}

DQN_TORCH: Edits = TORCH_OPTIMIZER | {
    "truncation_is_terminal": [("batch.terminated", "batch.terminated | batch.truncated")],
    "discount_added": [("~terminated * next_value", "~terminated + next_value")],
    "no_double_q": [("best = self.q(", "best = self.target_q(")],
    "online_network_in_target": [("next_value = self.target_q(", "next_value = self.q(")],
    "current_state_in_target": [("(next_obs).", "(obs).")],
    "huber_loss": [("mse_loss", "smooth_l1_loss")],
    "summed_value_loss": [("(q, target)", '(q, target, reduction="sum")')],
    "frozen_targets": [("self.target_q.load_state_dict(self.q.state_dict())", "pass")],
    "counter_from_zero": [("config, 0", "config, -1")],
    "reward_scale": [("target = reward +", "target = 0.25 * reward +")],
    "no_gradient_clipping": [("nn.utils.clip_grad_norm_(self.q.parameters(), self.config.max_grad_norm)", "pass")],
    "optimizer_reset": [("        self.optimizer.step()", "        self.optimizer.state.clear()\n        self.optimizer.step()")],
    "gamma": [("self.config.gamma", "0.95")],
}

TD3_TORCH: Edits = TORCH_OPTIMIZER | {
    "truncation_is_terminal": [("batch.terminated", "batch.terminated | batch.truncated")],
    "first_critic_target": [("torch.min(q1, q2)", "q1")],
    "larger_critic_target": [("torch.min(q1, q2)", "torch.max(q1, q2)")],
    "online_network_in_target": [("for critic in self.target_critics", "for critic in self.critics")],
    "online_actor_in_target": [("self.target_actor(next_obs)", "self.actor(next_obs)")],
    "unclipped_target_noise": [("noise.clamp(-config.target_noise_clip, config.target_noise_clip)", "noise")],
    "unclipped_target_action": [(").clamp(-1, 1)", ")")],
    "policy_loss_sign": [("loss = -q(", "loss = q(")],
    "polyak_reversed": [("self.config.tau", "(1 - self.config.tau)")],
    "frozen_target_actor": [("            self.follow(self.target_actor, self.actor)\n", "")],
    "targets_move_every_update": [("            self.follow(", "        self.follow(")],
    "half_value_loss": [("loss = sum(", "loss = 0.5 * sum(")],
    "actor_loss_reaches_critic": [("        self.critic_optimizer.zero_grad()\n", ""), ("self.critic_optimizer.step()", "self.critic_optimizer.step()\n        self.critic_optimizer.zero_grad()")],
    "policy_delay": [("self.config.policy_delay", "1")],
    "tau": [("self.config.tau", "0.05")],
    "target_noise_clip": [("config.target_noise_clip", "0.3")],
}

PPO_KERAS: Edits = {
    "truncation_is_terminal": PPO_TORCH["truncation_is_terminal"],
    "clip_per_tensor": [("global_clipnorm", "clipnorm")],
    "no_bessel_correction": [(" * (n / (n - 1)) ** 0.5", "")],
    "summed_policy_loss": [("-tf.reduce_mean(tf.minimum", "-tf.reduce_sum(tf.minimum")],
    "entropy_averaged_over_actions": [("-tf.reduce_sum(tf.exp(log_p)", "-tf.reduce_mean(tf.exp(log_p)")],
    "broadcast_value_loss": [("self.critic(obs)[:, 0]", "self.critic(obs)")],
    "frozen_log_std": [("self.variables.append(self.log_std)", "pass")],
    "adam_eps": [("config.adam_eps", "1e-7")],
}

DQN_KERAS: Edits = {
    "clip_per_tensor": [("global_clipnorm", "clipnorm")],
    "no_double_q": [("tf.argmax(self.q(", "tf.argmax(self.target_q(")],
    "huber_loss": [("tf.reduce_mean(tf.square(q - target))", "keras.losses.Huber()(target, q)")],
    "summed_value_loss": [("tf.reduce_mean(tf.square(q - target))", "tf.square(q - target)")],
    "termination_ignored": [("tf.where(terminated, 0.0, next_value)", "next_value")],
    "weight_decay": [("optimizers.Adam", "optimizers.AdamW")],
}

TD3_KERAS: Edits = {
    "mean_critic_target": [("tf.minimum(q1, q2)", "(q1 + q2) / 2")],
    "no_target_noise": [("(next_obs) + noise", "(next_obs)")],
    "second_critic_untrained": [(" + self.critics[1].trainable_variables", "")],
    "polyak_reversed": TD3_TORCH["polyak_reversed"],
    "gamma": [("config.gamma", "0.98")],
}

PPO, TD3, DQN, BUFFERS = "ppo/ppo.py", "td3/td3.py", "dqn/dqn.py", "common/buffers.py"
ROLLOUT = "common/on_policy_algorithm.py"
PPO_SB3: Edits = {
    "truncation_is_terminal": [(ROLLOUT, "rewards[idx] += self.gamma * terminal_value", "pass")],
    "no_final_bootstrap": [(BUFFERS, "next_values = last_values", "next_values = 0 * last_values")],
    "gae_across_episodes": [(BUFFERS, "self.gae_lambda * next_non_terminal", "self.gae_lambda")],
    "returns_from_normalized": [(BUFFERS, "self.returns = self.advantages + self.values", "self.returns = (self.advantages - self.advantages.mean()) / (self.advantages.std(ddof=1) + 1e-8) + self.values")],
    "advantages_not_centred": [(PPO, "(advantages - advantages.mean())", "advantages")],
    "optimistic_clip": [(PPO, "th.min(policy_loss_1", "th.max(policy_loss_1")],
    "no_ratio_clipping": [(PPO, "th.min(policy_loss_1, policy_loss_2)", "policy_loss_1")],
    "sampled_entropy": [(PPO, "if entropy is None:", "if True:")],
    "no_entropy_bonus": [(PPO, " + self.ent_coef * entropy_loss", "")],
    "huber_loss": [(PPO, "F.mse_loss", "F.smooth_l1_loss")],
    "value_clip": [(PPO, "values_pred = values", "values_pred = rollout_data.old_values + (values - rollout_data.old_values).clamp(-0.3, 0.3)")],
    "target_kl_ignored": [(PPO, "approx_kl_div > 1.5 * self.target_kl", "False")],
    "kl_limit_without_margin": [(PPO, "1.5 * self.target_kl", "self.target_kl")],
    "clip_per_tensor": [(PPO, "th.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)", "[th.nn.utils.clip_grad_norm_(p, self.max_grad_norm) for p in self.policy.parameters()]")],
    "vf_coef": [(PPO, "self.vf_coef * value_loss", "0.25 * value_loss")],
}

TIMEOUTS = (BUFFERS, "(1 - self.timeouts[batch_inds, env_indices])", "1")
TD3_SB3: Edits = {
    "truncation_is_terminal": [TIMEOUTS],
    "mean_critic_target": [(TD3, "next_q_values, _ = th.min(", "next_q_values = th.mean(")],
    "online_actor_in_target": [(TD3, "self.actor_target(replay_data", "self.actor(replay_data")],
    "current_state_in_target": [(TD3, "replay_data.next_observations", "replay_data.observations")],
    "no_target_noise": [(TD3, " + noise)", ")")],
    "counter_from_zero": [(TD3, "self._n_updates % self.policy_delay", "(self._n_updates - 1) % self.policy_delay")],
    "huber_loss": [(TD3, "F.mse_loss", "F.huber_loss")],
    "actor_follows_least_critic": [(TD3, "self.critic.q1_forward(replay_data.observations, self.actor(replay_data.observations))", "th.min(*self.critic(replay_data.observations, self.actor(replay_data.observations)))")],
    "tau": [(TD3, "parameters(), self.tau)", "parameters(), 0.02)")],
}

DQN_SB3: Edits = {
    "truncation_is_terminal": [TIMEOUTS],
    "online_network_in_target": [(DQN, "self.q_net_target(replay_data", "self.q_net(replay_data")],
    "reward_clip": [(DQN, "replay_data.rewards", "replay_data.rewards.clamp(-2, 2)")],
    "gradients_accumulate": [(DQN, "self.policy.optimizer.zero_grad()", "pass")],
    "blended_copy": [(DQN, "parameters(), self.tau)", "parameters(), 0.5)")],
    "clip_by_value": [(DQN, "clip_grad_norm_", "clip_grad_value_")],
}

# A port is an example's file, or an algorithm of Stable-Baselines3's.
KNOWN = {
    "ppo_torch": PPO_TORCH, "dqn_torch": DQN_TORCH, "td3_torch": TD3_TORCH,
    "ppo_keras": PPO_KERAS, "dqn_keras": DQN_KERAS, "td3_keras": TD3_KERAS,
    "ppo_sb3": PPO_SB3, "td3_sb3": TD3_SB3, "dqn_sb3": DQN_SB3,
}

# The catalogue has none of these, and must never be given them.
UNKNOWN: dict[str, Edits] = {
    "ppo_torch": {
        "absolute value error": [(".square().mean()", ".abs().mean()")],
        "a linearised ratio": [(").exp()\n        clipped", ") + 1\n        clipped")],
        "episode ends one step late": [("        advantage, following =", "        ended = ended.roll(1, 0)\n        advantage, following =")],
    },
    "ppo_keras": {
        "advantages clipped": [("        with tf.GradientTape()", "        advantage = tf.clip_by_value(advantage, -1.5, 1.5)\n        with tf.GradientTape()")],
    },
    "dqn_torch": {
        "the mean next value": [(".gather(1, best).squeeze(1)", ".mean(1)")],
        "Nesterov's Adam": [("torch.optim.Adam", "torch.optim.NAdam")],
    },
    "td3_torch": {
        "a penalty on actions": [("self.actor(obs)).mean()", "self.actor(obs)).mean() + 0.05 * self.actor(obs).square().mean()")],
        "no reward on termination": [("target = reward +", "target = reward * ~terminated +")],
    },
    "td3_keras": {
        "one noise for the whole batch": [("config.target_policy_noise * noise", "config.target_policy_noise * noise[:1]")],
    },
    "ppo_sb3": {
        "the present value for the next": [(BUFFERS, "next_values = self.values[step + 1]", "next_values = self.values[step]")],
    },
    "dqn_sb3": {
        "targets clipped": [(DQN, "(current_q_values, target_q_values)", "(current_q_values, target_q_values.clamp(-2, 2))")],
    },
    "td3_sb3": {
        "the target critic guides the actor": [(TD3, "self.critic.q1_forward", "self.critic_target.q1_forward")],
    },
}
# fmt: on
