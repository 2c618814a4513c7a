"""TD3 and SAC. Compare zoo/specs/td3.py and sac.py."""

import math
from abc import abstractmethod

import numpy as np

from zoo.check.reference.base import OffPolicy
from zoo.check.reference.calculus import clip, minimum, slopes
from zoo.seam import Array, Arrays

CRITICS = "critic1", "critic2"


class TwinCritics(OffPolicy):
    @abstractmethod
    def next_value(self, batch: Arrays) -> Array: ...

    @abstractmethod
    def actor_loss(self, batch: Arrays, head: Array) -> Array:
        """For each sample, from the actor's last layer."""

    def q(self, critic: str, obs: Array, action: Array) -> Array:
        obs = np.broadcast_to(obs, (*action.shape[:-1], obs.shape[-1]))
        return self.run(critic, np.concatenate([obs, action], axis=-1))[0][..., 0]

    def target_q(self, batch: Arrays, action: Array) -> Array:
        o = self.options
        obs = batch["obs"] if o.current_state_in_target_critics else self.next_obs(batch)
        q1, q2 = (self.q(self.target + name, obs, action) for name in CRITICS)
        if o.first_critic_target:
            return q1
        if o.mean_critic_target:
            return (q1 + q2) / 2
        return np.maximum(q1, q2) if o.larger_critic_target else np.minimum(q1, q2)

    def actor_q(self, obs: Array, action: Array, least: bool) -> Array:
        o, q1 = self.options, self.q("critic1", obs, action)
        if o.actor_follows_mean_critic:
            q1 = (q1 + self.q("critic2", obs, action)) / 2
        elif least:
            q1 = minimum(q1, self.q("critic2", obs, action))
        return -q1 if o.policy_loss_sign else q1

    def critic_gradients(self, batch: Arrays) -> Arrays:
        y, gradients = self.td_target(batch, self.next_value(batch)), {}
        for name in CRITICS[:1] if self.options.second_critic_untrained else CRITICS:
            q, backward = self.run(name, np.hstack([batch["obs"], batch["action"]]))
            gradients[name] = backward(slopes(lambda x: self.td_loss(batch, x[..., 0], y), q))[0]
        return gradients

    def actor_gradients(self, batch: Arrays) -> Arrays:
        head, backward = self.run("actor", batch["obs"])
        d_head = slopes(lambda x: self.actor_loss(batch, x), head)
        return {"actor": backward(d_head / self.actor_divisor(batch))[0]}

    def actor_divisor(self, batch: Arrays) -> int:
        return 1 if self.options.summed_policy_loss else len(batch["obs"])

    def gradients(self, batch: Arrays) -> Arrays:
        return self.critic_gradients(batch) | self.actor_gradients(batch)

    def outputs(self, batch: Arrays) -> Arrays:
        return {name: self.q(name, batch["obs"], batch["action"]) for name in CRITICS}

    def descend_both(self, batch: Arrays) -> None:
        """The critics' step, and then the actor's."""
        early = self.actor_gradients(batch) if self.options.actor_before_critics else None
        self.descend(self.critic_gradients(batch))
        self.descend(early or self.actor_gradients(batch))


class TD3(TwinCritics):
    def next_value(self, batch: Arrays) -> Array:
        o = self.options
        actor = "actor" if o.online_actor_in_target else "target_actor"
        noise = batch["noise"] * (0.0 if o.no_target_noise else o.target_policy_noise)
        if not o.unclipped_target_noise:
            noise = noise.clip(-o.target_noise_clip, o.target_noise_clip)
        action = np.tanh(self.run(actor, self.next_obs(batch))[0]) + noise
        return self.target_q(batch, action if o.unclipped_target_action else action.clip(-1, 1))

    def actor_loss(self, batch: Arrays, head: Array) -> Array:
        o = self.options
        action = np.tanh(head.real + 0 * head if o.detached_action else head)
        return -self.actor_q(batch["obs"], action, least=o.actor_follows_least_critic)

    def outputs(self, batch: Arrays) -> Arrays:
        return super().outputs(batch) | {"actor": np.tanh(self.run("actor", batch["obs"])[0])}

    def learn(self, batch: Arrays) -> None:
        o = self.options
        due, before = self.due(o.policy_delay), self.weights["actor"]
        if due:
            self.descend_both(batch)
        else:
            self.descend(self.critic_gradients(batch))
        if due and (o.actor_loss_reaches_critic or o.gradients_accumulate):
            self.leave_gradient_in_critic(batch, actor=before)
        if due or o.targets_move_every_update:
            self.move_targets(o.tau)

    def leave_gradient_in_critic(self, batch: Arrays, actor: Array) -> None:
        """What the actor's backward pass adds to the first critic's gradient."""
        moved, self.weights["actor"] = self.weights["actor"], actor
        action = np.tanh(self.run("actor", batch["obs"])[0])
        self.weights["actor"] = moved
        q, backward = self.run("critic1", np.hstack([batch["obs"], action]))
        sign = 1.0 if self.options.policy_loss_sign else -1.0
        gradient = backward(np.full_like(q, sign / self.actor_divisor(batch)))[0]
        self.optimizer.leftover["critic1"] = self.optimizer.leftover.get("critic1", 0) + gradient


class SAC(TwinCritics):
    """The actor's last layer is the mean and then the log deviation."""

    @property
    def alpha(self) -> float:
        return float(np.exp(self.weights["log_alpha"][0]))

    def draw(self, head: Array, noise: Array) -> tuple[Array, Array]:
        """An action, and its log-probability."""
        o = self.options
        log_std = clip(head[..., o.action_size :], -20, 2)
        u = head[..., : o.action_size] + np.exp(log_std) * noise
        log_pi = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
        if o.epsilon_in_tanh_correction:
            log_pi = log_pi - np.log(1 - np.tanh(u) ** 2 + 1e-6)
        elif not (o.no_tanh_correction or o.unsquashed_action):
            log_pi = log_pi + 2 * np.log(np.cosh(u))  # -log(1 - tanh(u)^2)
        action = u if o.unsquashed_action else np.tanh(u)
        return action, log_pi.mean(axis=-1) if o.log_prob_averaged else log_pi.sum(axis=-1)

    def next_value(self, batch: Arrays) -> Array:
        o = self.options
        noise = batch["noise" if o.shared_noise else "next_noise"]
        action, log_pi = self.draw(self.run("actor", self.next_obs(batch))[0], noise)
        return self.target_q(batch, action) - (0 if o.no_entropy_in_target else self.alpha * log_pi)

    def actor_loss(self, batch: Arrays, head: Array) -> Array:
        o = self.options
        action, log_pi = self.draw(head, batch["noise"])
        if o.detached_action:
            action = action.real
        q = self.actor_q(batch["obs"], action, least=not o.actor_follows_first_critic)
        return self.alpha * log_pi - q

    def alpha_gradients(self, batch: Arrays) -> Arrays:
        o = self.options
        log_pi = self.draw(self.run("actor", batch["obs"])[0], batch["noise"])[1]
        gradient = -(log_pi + o.target_entropy).mean(keepdims=True)
        return {"log_alpha": gradient * (self.alpha if o.alpha_loss_without_log else 1.0)}

    def gradients(self, batch: Arrays) -> Arrays:
        return super().gradients(batch) | self.alpha_gradients(batch)

    def learn(self, batch: Arrays) -> None:
        o, for_alpha = self.options, self.alpha_gradients(batch)
        if o.alpha_before_critics:
            self.descend(for_alpha)
        self.descend_both(batch)
        if not o.alpha_before_critics and not o.fixed_alpha:
            self.descend(self.alpha_gradients(batch) if o.alpha_after_actor else for_alpha)
        self.move_targets(o.tau)
