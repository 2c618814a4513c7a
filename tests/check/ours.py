"""Our own specs and backends as ports, so that the check can be pointed at them."""

from functools import cached_property

import numpy as np

from zoo.algorithms import registry
from zoo.check.diagnosis import diagnose
from zoo.check.port_side import host
from zoo.seam import Shapes
from zoo.specs import distributions, returns

# The check's names for the networks, and what their weights' names start with here.
TWINS = {x: f"{x}.mlp" for x in ("critic1", "critic2")}
BDQ = {"trunk": "trunk", "value": "state_value", "advantage0": "advantages.0"}
NORM = {"norm": ("encoder.norm.weight", "encoder.norm.bias"), "statistics": "encoder.norm.running"}
NETWORKS = {
    "vpg": {x: x for x in ("actor", "critic", "log_std")},
    "ppo": {x: x for x in ("actor", "critic", "log_std")},
    "td3": {"actor": "actor.mlp"} | TWINS,
    "sac": {"actor": "actor.mlp", "log_alpha": "log_alpha"} | TWINS,
    "bdq": BDQ | {"advantage1": "advantages.1"},
    "naf": {"q": "mlp"} | NORM,
}
SHARED = "learning_rate adam_eps max_grad_norm gamma activation "
ROLLOUT = "n_steps n_envs gae_lambda ent_coef vf_coef "
SETTINGS = {
    "vpg": ROLLOUT,
    "ppo": ROLLOUT + "n_epochs batch_size clip_range target_kl",
    "td3": "batch_size tau policy_delay target_policy_noise target_noise_clip",
    "sac": "batch_size tau target_entropy",
    "bdq": "batch_size",
    "naf": "batch_size tau batch_norm",
}
STEP = 1e-4
OWN = {"vpg": {"normalize_advantage": False}, "ppo": {"recompute_advantages": False}}


def check(algorithm, adapter, seed=0, **attributes):
    """The whole check, in this process."""
    adapter = type(adapter.__name__, (adapter,), attributes)
    return diagnose(algorithm, seed, host.observe(adapter, algorithm, seed, lambda stage: None))


class Spec:
    """The spec's steps, with gradients by finite differences of its losses."""

    layout, options = "keras", {}

    def __init__(self, setup):
        name = setup.algorithm
        self.setup, self.updates = setup, 0
        options = {x: setup[x] for x in (SHARED + SETTINGS[name]).split()} | OWN.get(name, {})
        options |= {"net_arch": setup.hidden, "dtype": "float64", "grad_clip": "global"}
        shapes = Shapes(setup.obs_size, continuous=setup.action_size)
        if name == "bdq":
            options |= dict.fromkeys(("value_arch", "advantage_arch"), setup.stream_hidden)
            shapes = Shapes(setup.obs_size, branches=setup.branches)
        elif setup.discrete:
            shapes = Shapes(setup.obs_size, branches=(setup.action_size,))
        kind = registry.algorithm(name)
        self.algorithm = kind(kind.options_type(**options | self.options), shapes)
        self.state = self.algorithm.initial_state()
        self.rates = dict.fromkeys(self.algorithm.optimizers, setup.learning_rate)
        self.rates |= {"clip_range": setup.clip_range} if name == "ppo" else {}
        self.names = {}
        for network, start in NETWORKS[name].items():
            self.names[network] = [x for x in self.algorithm.weight_shapes if x.startswith(start)]
            self.names[f"target_{network}"] = [f"target.{x}" for x in self.names[network]]

    def get_weights(self):
        return {key: [self.state.get(x) for x in names] for key, names in self.names.items()}

    def set_weights(self, weights):
        for network, arrays in weights.items():
            for name, array in zip(self.names[network], arrays, strict=True):
                self.state[name] = array.astype(float).reshape(self.state[name].shape)

    def action(self, batch):
        if self.setup.discrete:
            return {"discrete": batch.action.reshape(*batch.reward.shape, -1)}
        return {"continuous": batch.action.astype(float)}

    def infer(self, obs):
        return self.algorithm.spec.infer(self.algorithm.setup, self.state, obs)

    def rollout(self, batch):
        algorithm, rows = self.algorithm, batch.reward.shape
        obs, action = batch.obs.astype(float), self.action(batch)
        flat = returns.flatten_time({"vector": obs})
        outputs = self.infer(flat)
        branches = algorithm.shapes.branches
        log_prob = distributions.log_prob(outputs, returns.flatten_time(action), branches)
        return action | {
            "obs.vector": obs,
            "tail.vector": np.concatenate(batch.next_obs).astype(float),
            "next_index": log_prob.size + np.arange(log_prob.size).reshape(rows),
            "reward": batch.reward.astype(float),
            "terminated": batch.terminated,
            "ended": batch.terminated | batch.truncated,
            "log_prob": log_prob.reshape(rows),
            "order": batch.order,
        }

    def replayed(self, batch):
        """One minibatch, with the leading axis of an update's."""
        setup = self.setup
        fields = {"obs.vector": batch.obs, "next.vector": batch.next_obs, "reward": batch.reward}
        fields |= {"discount": setup.gamma * ~batch.terminated, "weight": batch.weight}
        if setup.algorithm == "td3":
            fields["noise"] = setup.target_policy_noise * batch.noise.astype(float)
        elif setup.algorithm == "sac":
            fields |= {"noise": batch.noise, "next_noise": batch.next_noise}
        fields = {key: x.astype(float) for key, x in fields.items()} | self.action(batch)
        if setup.algorithm == "bdq":
            fields["copy_target"] = np.array(self.updates % setup.target_update_interval == 0)
        return {key: x[None] for key, x in fields.items()}

    def update(self, batch):
        self.updates += 1
        self.learn(self.rollout(batch) if batch.reward.ndim == 2 else self.replayed(batch))

    def learn(self, batch):
        spec, setup = self.algorithm.spec, self.algorithm.setup
        for minibatch in self.algorithm.minibatches(
            batch, lambda: spec.estimate(setup, self.state, batch)
        ):
            before = self.state
            self.state = spec.step(setup, before, minibatch, self.rates, self.slopes(minibatch))
            if self.state is before:  # PPO has reached target_kl
                return

    def slopes(self, batch):
        spec, setup, model = self.algorithm.spec, self.algorithm.setup, self.algorithm.model

        def differentiate(state):
            targets, found = spec.targets(setup, state, batch), {}
            for name in model.trained:
                (loss, factor), size = model.objective(name), state[name].size
                steps = STEP * np.eye(size).reshape(size, *state[name].shape)
                sides = [
                    spec.losses(setup, state | {name: state[name] + x}, batch, targets, self.rates)
                    for x in (*steps, *-steps)
                ]
                up, down = np.reshape([x[loss] for x in sides], (2, *state[name].shape))
                found[name] = factor * (up - down) / (2 * STEP)
            return found

        return differentiate


class Backend(Spec):
    backend = "torch"

    @cached_property
    def learner(self):
        learner = registry.learner(self.setup.algorithm, self.backend, self.algorithm.setup)
        learner.import_state(self.state)
        return learner

    def infer(self, obs):
        return self.learner.infer(obs)

    def learn(self, batch):
        self.learner.update(batch, self.rates)
        self.state = self.learner.export_state()
