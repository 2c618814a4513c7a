"""VPG and PPO. Compare zoo/specs/vpg.py, ppo.py and returns.py."""

import math
from abc import abstractmethod

import numpy as np

from zoo.check.reference.base import Reference
from zoo.check.reference.calculus import clip, maximum, minimum, slopes
from zoo.seam import Array, Arrays

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class OnPolicy(Reference):
    @abstractmethod
    def normalized(self, advantage: Array) -> Array: ...

    @abstractmethod
    def objective(self, log_prob: Array, samples: Arrays) -> Array:
        """What the policy maximises, for each sample."""

    def standardize(self, advantage: Array) -> Array:
        o = self.options
        deviation = advantage.std(ddof=0 if o.no_bessel_correction else 1)
        centred = advantage if o.advantages_not_centred else advantage - advantage.mean()
        return centred / (deviation + 1e-8)

    def estimate(self, batch: Arrays) -> Arrays:
        """Value, advantage and return, each [T * N]."""
        o, terminated, truncated = self.options, batch["terminated"], batch["truncated"]
        value, next_value = (self.run("critic", batch[x])[0][..., 0] for x in ("obs", "next_obs"))
        if o.bootstrap_from_reset or o.truncation_ignored:
            next_value[:-1] = value[1:]
        if o.no_final_bootstrap:
            next_value[-1] *= truncated[-1]
        ended = (
            terminated
            if o.truncation_ignored or o.gae_across_truncation
            else terminated | truncated
        )
        goes_on = np.ones_like(ended) if o.gae_across_episodes else ~ended
        delta = self.reward(batch) + o.gamma * ~self.terminal(batch) * next_value - value

        def gae(lam: float) -> Array:
            advantage, decay = delta.copy(), o.gamma * lam * goes_on
            for t in reversed(range(len(delta) - 1)):
                advantage[t] += decay[t] * advantage[t + 1]
            return advantage.ravel()

        advantage, value = gae(o.gae_lambda), value.ravel()
        if o.monte_carlo_returns or o.one_step_returns:
            excess = gae(1.0 if o.monte_carlo_returns else 0.0)
        else:
            excess = self.standardize(advantage) if o.returns_from_normalized else advantage
        return {"value": value, "advantage": advantage, "return": value + excess}

    def advantages(self, batch: Arrays) -> Arrays:
        return {"critic": self.estimate(batch)["advantage"]}

    def samples(self, batch: Arrays) -> Arrays:
        rows = {x: batch[x].reshape(-1, *batch[x].shape[2:]) for x in ("obs", "action")}
        return rows | self.estimate(batch)

    def with_log_std(self, head: Array) -> Array:
        if self.options.discrete:
            return head
        return np.concatenate([head, self.weights["log_std"][None].repeat(len(head), 0)], axis=1)

    def score(self, head: Array, action: Array, acting: bool = False) -> tuple[Array, Array]:
        """The log-probability of each action dimension [..., B, D], and the entropy [..., B]."""
        o = self.options
        if o.discrete:
            log_p = _log_softmax(np.exp(_log_softmax(head)) if o.softmax_twice else head)
            terms = -np.exp(log_p) * log_p
            log_prob = log_p[..., np.arange(len(action)), action][..., None]
        else:
            mean, log_std = head[..., : o.action_size], head[..., o.action_size :]
            if o.squashed_mean:
                mean = np.tanh(mean)
            if o.clipped_action_scored or (o.clipped_action_stored and not acting):
                action = action.clip(-1, 1)
            z = (action - mean) * np.exp(-log_std)
            log_prob, terms = -0.5 * z * z - log_std - LOG_SQRT_2PI, 0.5 + LOG_SQRT_2PI + log_std
        if o.sampled_entropy:
            terms = -log_prob
        averaged = (
            o.entropy_averaged_over_actions if o.discrete else o.entropy_averaged_over_dimensions
        )
        entropy = terms.mean(axis=-1) if averaged else terms.sum(axis=-1)
        if o.ratio_per_dimension:
            return log_prob, entropy
        joint = log_prob.sum(axis=-1, keepdims=True)
        return joint / log_prob.shape[-1] if o.log_prob_averaged else joint, entropy

    def value_loss(self, value: Array, samples: Arrays) -> Array:
        return self.error(value, samples["return"])

    def sample_gradients(self, samples: Arrays) -> Arrays:
        o, size = self.options, len(samples["obs"])
        samples = samples | {"advantage": self.normalized(samples["advantage"])[:, None]}
        bonus = 0.0 if o.no_entropy_bonus else -o.ent_coef if o.entropy_penalized else o.ent_coef

        def policy_loss(head: Array) -> Array:
            log_prob, entropy = self.score(head, samples["action"])
            gain = self.objective(log_prob, samples).mean(axis=-1)
            if o.policy_loss_sign:
                gain = -gain
            return -(gain * (size if o.summed_policy_loss else 1) + bonus * entropy) / size

        head, through_actor = self.run("actor", samples["obs"])
        value, through_critic = self.run("critic", samples["obs"])
        d_head = slopes(policy_loss, self.with_log_std(head))
        d_value = o.vf_coef * slopes(lambda v: self.value_loss(v[..., 0], samples), value)
        gradients = {
            "actor": through_actor(d_head[:, : o.action_size])[0],
            "critic": through_critic(d_value)[0],
        }
        if not o.discrete and not o.frozen_log_std:
            gradients["log_std"] = d_head[:, o.action_size :].sum(axis=0)
        return {name: size * g for name, g in gradients.items()} if o.vector_loss else gradients

    def gradients(self, batch: Arrays) -> Arrays:
        return self.sample_gradients(self.samples(batch))


def _log_softmax(logits: Array) -> Array:
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


class VPG(OnPolicy):
    def normalized(self, advantage: Array) -> Array:
        return self.standardize(advantage) if self.options.normalized_advantages else advantage

    def objective(self, log_prob: Array, samples: Arrays) -> Array:
        return log_prob * samples["advantage"]

    def learn(self, batch: Arrays) -> None:
        self.descend(self.gradients(batch))


class PPO(OnPolicy):
    def normalized(self, advantage: Array) -> Array:
        o = self.options
        if o.no_advantage_normalization or o.advantages_normalized_per_rollout:
            return advantage
        return self.standardize(advantage)

    def log_prob(self, samples: Arrays, acting: bool = False) -> Array:
        head = self.with_log_std(self.run("actor", samples["obs"])[0])
        return self.score(head, samples["action"], acting)[0]

    def estimate(self, batch: Arrays) -> Arrays:
        found = super().estimate(batch)
        if self.options.advantages_normalized_per_rollout:
            found["advantage"] = self.standardize(found["advantage"])
        return found

    def advantages(self, batch: Arrays) -> Arrays:
        return {"critic": super().estimate(batch)["advantage"]}

    def samples(self, batch: Arrays) -> Arrays:
        samples = super().samples(batch)
        return samples | {"log_prob": self.log_prob(samples, acting=True)}

    def objective(self, log_prob: Array, samples: Arrays) -> Array:
        o, advantage = self.options, samples["advantage"]
        rho = np.exp(log_prob - (log_prob.real if o.old_policy_recomputed else samples["log_prob"]))
        self.note("probability ratios with a positive advantage", rho, advantage > 0)
        self.note("probability ratios with a negative advantage", rho, advantage < 0)
        if o.no_ratio_clipping:
            return rho * advantage
        clipped = clip(rho, 1 - o.clip_range, 1 + o.clip_range) * advantage
        if o.clip_without_minimum:
            return clipped
        return (maximum if o.optimistic_clip else minimum)(rho * advantage, clipped)

    def value_loss(self, value: Array, samples: Arrays) -> Array:
        o, old, target = self.options, samples["value"], samples["return"]
        if not (limit := o.value_clip or o.pessimistic_value_clip):
            return self.error(value, target)
        loss = self.error(old + clip(value - old, -limit, limit), target)
        return loss if o.value_clip else maximum(loss, self.error(value, target))

    def too_far(self, samples: Arrays) -> bool:
        o = self.options
        if o.target_kl is None or o.target_kl_ignored or o.old_policy_recomputed:
            return False
        log_rho = self.log_prob(samples) - samples["log_prob"]
        kl = np.mean(np.exp(log_rho) - 1 - log_rho)
        return bool(kl > o.target_kl * (1.0 if o.kl_limit_without_margin else 1.5))

    def learn(self, batch: Arrays) -> None:
        o, samples = self.options, self.samples(batch)
        for epoch in range(o.n_epochs):
            if epoch and o.recomputed_advantages:
                samples |= {key: x for key, x in self.estimate(batch).items() if key != "value"}
            order = batch["order"][0 if o.shuffled_once else epoch % len(batch["order"])]
            if o.no_shuffle:
                order = np.sort(order)
            for start in range(0, len(order), o.batch_size):
                minibatch = {x: samples[x][order[start : start + o.batch_size]] for x in samples}
                stop = self.too_far(minibatch)
                if not stop or o.kl_checked_after_step:
                    self.descend(self.sample_gradients(minibatch))
                if stop:
                    return
