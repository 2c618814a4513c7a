"""Mistakes found in public implementations, and the frameworks' own differences, as text edits.

A fault that is a departure in zoo/check/catalogue.toml has that departure's name, and
tests/check/test_planted.py has `zoo check` diagnose it.
"""

from collections.abc import Mapping
from typing import NamedTuple

TF = "tensorflow"
DECAY = {"weight_decay": 0.1}
GRU, LSTM = {"memory": "gru"}, {"memory": "lstm"}


class Fault(NamedTuple):
    name: str
    algorithm: str
    check: str  # the narrowest that catches it
    file: str
    old: str
    new: str
    backend: str = "torch"
    options: Mapping[str, float | str] = {}  # without which it does no harm


NAF_TARGET = 'self.target.value(part(batch, "next")))\n'
BDQ_LOSS = 'error(q_d, y, batch["weight"])'

# fmt: off
FAULTS = [
    Fault("entropy_averaged_over_actions", "vpg", "functions", "distributions",
          "0.0, log_p)).sum(dim=1)", "0.0, log_p)).mean(dim=1)"),
    Fault("vector_loss", "vpg", "functions", "vpg",
          "-tf.reduce_mean(log_prob * advantage)", "-log_prob * advantage", TF),
    Fault("Temperature missing from the trained log-probability", "vpg", "functions",
          "actor_critic", "return self.distribution(features, obs), self",
          "found = self.distribution(features, obs)\n"
          '        found["logits"] = found["logits"] * self.setup.options.temperature\n'
          "        return found, self"),
    Fault("truncation_is_terminal", "vpg", "functions", "returns",
          "torch.where(terminated, 0.0", "torch.where(ended, 0.0"),
    Fault("gae_across_episodes", "ppo", "functions", "returns",
          "(~ended).to(delta.dtype)", "torch.ones_like(delta)"),
    Fault("GAE over shuffled steps", "ppo", "update", "ppo",
          "returns.samples(batches) | self.advantages(batches)",
          'returns.samples(batches) | self.advantages(batches | {"reward": batches["reward"]'
          '.flatten()[batches["order"][0]].view_as(batches["reward"])})'),
    Fault("A ratio per action dimension", "ppo", "functions", "ppo",
          "rho = log_rho.exp()",
          "rho = (log_rho / (len(branches) + self.shapes.continuous)).exp()"),
    Fault("clipped_action_stored", "ppo", "functions", "distributions",
          'action["continuous"] -', 'action["continuous"].clamp(-1, 1) -'),
    Fault("old_policy_recomputed", "ppo", "functions", "ppo",
          'log_prob - batch["log_prob"]', "log_prob - log_prob.detach()"),
    Fault("The update goes on past target_kl", "ppo", "update", "ppo",
          "if not self.within_kl(steps[-1]):", "if False:"),
    Fault("Advantages never recomputed", "ppo", "update", "ppo",
          "self.options.reestimates(epoch)", "False"),
    Fault("discount_added", "naf", "functions", "losses",
          "discount * next_value", "discount + next_value"),
    Fault("Gradient flows into the target", "naf", "functions", "naf", NAF_TARGET,
          NAF_TARGET + '        leak = self.model.eval().value(part(batch, "next"))\n'
          '        y, _ = y + batch["discount"] * (leak - leak.detach()), self.model.train()\n'),
    Fault("frozen_target_statistics", "naf", "update", "optim",
          "old.lerp_(online[key], tau)", 'old.lerp_(online[key], tau * ("running" not in key))'),
    Fault("exp of the whole matrix before masking", "naf", "functions", "naf",
          "torch.diag_embed(square.diagonal(dim1=1, dim2=2).exp())",
          "square.exp() * torch.eye(size)"),
    Fault("online_network_in_target", "td3", "functions", "td3",
          "self.target.least_q(", "self.model.least_q("),
    Fault("current_state_in_target_critics", "td3", "functions", "td3",
          "least_q(next_obs,", "least_q(obs,"),
    Fault("Uniform target noise", "td3", "functions", "td3",
          'batch["noise"].clamp(-limit, limit)', 'limit * torch.erf(batch["noise"] / 0.08**0.5)'),
    Fault("detached_action", "td3", "functions", "td3",
          "critic1(obs, self.model.actor(obs))",
          "critic1(obs, (a := self.model.actor(obs)).detach() + 0 * a)"),
    Fault("first_critic_target", "td3", "functions", "td3",
          "self.critic2(obs, action))", "self.critic1(obs, action))"),
    Fault("Q values as priorities", "td3", "functions", "td3",
          "torch.maximum((q1 - y).abs(), (q2 - y).abs())", "q1.abs()"),
    Fault("no_importance_weights", "td3", "functions", "td3",
          'weight = batch["weight"]', "weight = None"),
    Fault("A delay counter that restarts each call", "td3", "update", "td3",
          "    def train_step(",
          "    def train(self, batches, rates):\n"
          '        start = int(self.optimizers["critic"].count)\n'
          "        self.start = start\n"
          "        try:\n"
          "            return super().train(batches, rates)\n"
          "        finally:\n"
          "            self.start = 0\n\n"
          "    start = 0\n\n"
          "    def train_step(self, batch, rates):\n"
          "        metrics = self.critic_step(batch, rates)\n"
          '        if (int(self.optimizers["critic"].count) - self.start) % 2 == 0:\n'
          "            return metrics | self.actor_step(batch, rates)\n"
          '        names = "actor_loss", "actor_grad_norm", "actor_steps"\n'
          '        return metrics | dict.fromkeys(names, 0 * metrics["q"])\n\n'
          "    def unused("),
    Fault("dueling_mean_over_batch", "bdq", "functions", "bdq",
          "a.mean(dim=1, keepdim=True)", "a.mean()"),
    Fault("loss_averaged_over_actions", "bdq", "functions", "bdq",
          BDQ_LOSS, BDQ_LOSS + " / max(self.shapes.branches)"),
    Fault("padding_in_branch_mean", "bdq", "functions", "bdq",
          "a.mean(dim=1, keepdim=True)", "a.sum(dim=1, keepdim=True) / max(self.branches)"),
    Fault("no_importance_weights", "bdq", "functions", "bdq", BDQ_LOSS, "error(q_d, y)"),
    Fault("no_double_q", "bdq", "functions", "bdq",
          "pick(target, q_d.argmax(dim=1))", "target.amax(dim=1)"),
    Fault("Adam's step count stops at 100", "bdq", "shadow", "optim",
          "self.count.double()", "self.count.clamp(max=100).double()"),
    Fault("keras_adam_epsilon", "vpg", "update", "optim",
          "(tf.sqrt(v_hat) + self.eps)",
          "(tf.sqrt(v_hat) + self.eps / tf.cast(tf.sqrt(1.0 - BETA2**t), rate.dtype))", TF),
    Fault("l2_penalty", "naf", "update", "optim",
          "adam.step_if(go, g, rates[adam.name], options.weight_decay)",
          "adam.step_if(go, g + options.weight_decay * adam.w, rates[adam.name], 0.0)",
          options=DECAY),
    Fault("Weight decay not scaled by the learning rate", "naf", "update", "optim",
          "1.0 - rate * decay", "1.0 - decay", TF, DECAY),
    Fault("Adam's betas pass through float32", "naf", "update", "optim",
          "BETA1, BETA2 = 0.9, 0.999",
          "BETA1, BETA2 = float(tf.constant(0.9)), float(tf.constant(0.999))", TF),
    Fault("clip_per_tensor", "naf", "update", "optim",
          'options.grad_clip == "tensor"', "True", TF),
    Fault("Keras's global_clipnorm: no 1e-6", "naf", "update", "optim",
          "(length + 1e-6)", "length", TF),
    Fault("norm_momentum", "naf", "update", "layers",
          "= 1e-5, 0.1", "= 1e-5, 0.01", TF),
    Fault("norm_eps", "naf", "functions", "layers",
          "= 1e-5, 0.1", "= 1e-3, 0.1", TF),
    Fault("biased_running_variance", "naf", "update", "layers",
          "variance * (x.shape[0] / (x.shape[0] - 1))", "variance", TF),
    Fault("approximate_gelu", "ppo", "functions", "layers",
          '"gelu": gelu', '"gelu": keras.ops.gelu', TF),
    Fault("keras.activations.gelu: a float32 constant", "ppo", "functions", "layers",
          '"gelu": gelu', '"gelu": keras.activations.gelu', TF),
    Fault("no_bessel_correction", "ppo", "functions", "returns", "/ (n - 1))", "/ n)", TF),
    Fault("gamma passes through float32", "ppo", "functions", "returns",
          "reward + gamma *", "reward + tf.cast(gamma, value.dtype) *", TF),
    Fault("The graph freezes the learning rate", "naf", "update", "optim",
          "rates[adam.name]", "tf.constant(options.learning_rate, g.dtype)", TF),
    Fault("no_tanh_correction", "sac", "functions", "distributions",
          "(gaussian - squashing)", "gaussian"),
    Fault("A tanh correction that is infinite when saturated", "sac", "functions", "distributions",
          "(gaussian - squashing)", "(gaussian - (1 - torch.tanh(u) ** 2).log())"),
    Fault("The action's scale in its log-density", "sac", "functions", "distributions",
          "(gaussian - squashing)", "(gaussian - squashing - math.log(2.0))"),
    Fault("The next action from an older actor", "sac", "functions", "sac",
          "squashed_sample(self.model.actor(", 'squashed_sample(vars(self).setdefault("old", '
          '__import__("copy").deepcopy(self.model.actor))('),
    Fault("The actor's loss trains alpha", "sac", "functions", "sac",
          "log_alpha[0].detach()", "log_alpha[0]"),
    Fault("Alpha's loss trains the actor", "sac", "functions", "sac",
          "-log_prob.detach().mean()", "-log_prob.mean()"),
    Fault("shared_noise", "sac", "functions", "sac",
          'batch["next_noise"]', 'batch["noise"]'),
    Fault("A fixed alpha that ignores the rewards' scale", "sac", "shadow", "sac",
          'batch["bonus_weight"]', 'torch.full_like(batch["bonus_weight"], self.options.ent_coef)',
          options={"ent_coef": 0.2}),
    Fault("Weight decay on alpha", "sac", "update", "sac",
          "self.options.for_alpha()", "self.options", options=DECAY),
    Fault("Two separate passes through a critic", "crossq", "functions", "crossq",
          "critic(obs, action, training=True).chunk(2)",
          '[critic(part(batch, s), a, True) for s, a in zip(("obs", "next"), action.chunk(2))]'),
    Fault("The actor's loss moves the critics' statistics", "crossq", "functions", "sac",
          "self.model.least_q(obs, action)).mean()",
          "torch.minimum(self.model.critic1(obs, action, True), "
          "self.model.critic2(obs, action, True))).mean()"),
    Fault("Batch statistics when acting", "crossq", "functions", "sac",
          "self.mlp(self.encoder(obs))", "self.mlp(self.encoder(obs), True)"),
    Fault("A gradient through the correction r", "crossq", "functions", "renorm",
          "std.detach()", "std", options={"renorm_warmup_steps": 0}),
    Fault("A sequence starts from zero, so the first ratio is not 1", "ppo", "functions", "memory",
          "xs[0], given[0])", "xs[0], 0 * given[0])", options=GRU),
    Fault("The state crosses an episode's end", "ppo", "functions", "memory",
          "ended[t - 1, :, None]", "ended[t - 1, :, None] & False", options=LSTM),
    Fault("No gradient through time", "vpg", "functions", "memory",
          "states[-1])", "states[-1].detach())", options=GRU),
    Fault("Padding in the advantages' statistics", "ppo", "functions", "ppo",
          "returns.standardize(advantage)",
          "returns.standardize(torch.cat([advantage, advantage.new_zeros(4)]))[:-4]", options=GRU),
    Fault("Sequences cut across environments", "ppo", "functions", "ppo",
          "reshape(self.options.sequence_steps, -1)", "reshape(-1, self.options.sequence_steps)",
          options=GRU),
    Fault("A truncation valued with no memory", "vpg", "functions", "actor_critic",
          'part(rollout, "tail")', 'part(rollout, "tail") | {"memory": 0 * rollout["tail.memory"]}',
          options=LSTM),
    Fault("Each step of acting starts from zero", "vpg", "functions", "memory",
          "return self.step(x, state)", "return self.step(x, 0 * state)", options=GRU),
    Fault("The state that acting returns is lost", "vpg", "functions", "actor_critic",
          '{"memory": state}', '{"memory": 0 * state}', options=GRU),
    Fault("Keras's order of a GRU's gates", "vpg", "functions", "memory",
          "reset, update = ", "update, reset = ", options=GRU),
]
# fmt: on
