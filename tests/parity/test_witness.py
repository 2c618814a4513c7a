"""An outside witness: from Stable-Baselines3's weights and batch, we take its update."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from sb3_contrib import CrossQ, RecurrentPPO
from sb3_contrib.common.torch_layers import BatchRenorm1d
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

import zoo
from zoo.parity.gaps import gap
from zoo.seam import prefixed

T, N, WIDTHS = 48, 3, [12, 10]
SHARED = {"gamma": 0.9, "learning_rate": 3e-3}
ON_POLICY = SHARED | {"n_steps": T, "gae_lambda": 0.8, "ent_coef": 0.05, "vf_coef": 0.7}
PPO = {"batch_size": 48, "n_epochs": 3, "clip_range": 0.02, "clip_range_vf": 0.05}
both_backends = pytest.mark.parametrize("backend", ["torch", "tensorflow"])


def mlp(name, *modules):
    linear = [x for module in modules for x in module.modules() if isinstance(x, torch.nn.Linear)]
    paths = [f"{name}.hidden.{i}" for i in range(len(linear) - 1)] + [f"{name}.head"]
    return {
        f"{path}.{key}": x.detach().numpy().T.copy()
        for path, layer in zip(paths, linear, strict=True)
        for key, x in layer.named_parameters()
    }


def actor_critic(policy):
    weights = mlp("actor", policy.mlp_extractor.policy_net, policy.action_net)
    weights |= mlp("critic", policy.mlp_extractor.value_net, policy.value_net)
    free = hasattr(policy, "log_std")
    return weights | ({"log_std": policy.log_std.detach().numpy().copy()} if free else {})


def assert_same_move(before, ours, theirs):
    """The move is about 1e-2 of a weight of 1 or less, so float32 holds it to about 1e-5."""
    for name in theirs:
        assert (theirs[name] != before[name]).any()
        assert gap(ours[name] - before[name], theirs[name] - before[name]) < 1e-3, name
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-6)


def collected(model):
    """Let it fill one rollout, and give that in our form. It folds time limits into its rewards."""
    steps = []

    def record(found, _):
        state = found["lstm_states"].pi if "lstm_states" in found else ()
        memory = [torch.cat(state, dim=-1)[0].numpy()] if state else []
        steps.append((found["rewards"].copy(), found["dones"].copy(), found["infos"], *memory))
        return True

    _, callback = model._setup_learn(T * N, record)
    callback.on_training_start({}, {})
    model.collect_rollouts(model.env, callback, model.rollout_buffer, T)
    buffer, tail = model.rollout_buffer, list(model._last_obs)
    reward, ended = np.array([x[0] for x in steps]), np.array([x[1] for x in steps])
    terminated, next_index = ended.copy(), np.arange(N, T * N + N).reshape(T, N)
    for t, n in np.argwhere(ended):
        if (info := steps[t][2][n])["TimeLimit.truncated"]:
            terminated[t, n], next_index[t, n] = False, T * N + len(tail)
            tail.append(info["terminal_observation"])
    assert len(tail) > N
    discrete = isinstance(model.action_space, gym.spaces.Discrete)
    assert terminated.any() == discrete
    action = (
        {"discrete": buffer.actions.astype(int)} if discrete else {"continuous": buffer.actions}
    )
    rollout = {"obs.vector": buffer.observations, "tail.vector": np.array(tail)} | action
    rollout |= {"reward": reward, "terminated": terminated, "ended": ended}
    if isinstance(model, RecurrentPPO):
        after = np.array([x[3] for x in steps])
        going_on = np.where(ended[..., None], 0, after)
        rollout["obs.memory"] = np.concatenate([0 * after[:1], going_on[:-1]])
        rollout["tail.memory"] = np.concatenate([going_on[-1], after[ended & ~terminated]])
    return rollout | {"next_index": next_index, "log_prob": buffer.log_probs}


@both_backends
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("algorithm", ["vpg", "ppo"])
def test_gae_and_one_on_policy_update(algorithm, env, backend):
    options = ON_POLICY | (PPO if algorithm == "ppo" else {"normalize_advantage": True})
    kind, own = (sb3.PPO, {}) if algorithm == "ppo" else (sb3.A2C, {"use_rms_prop": False})
    envs = make_vec_env(lambda: gym.make(env, max_episode_steps=15), N, seed=0)
    network = {"net_arch": WIDTHS}
    model = kind("MlpPolicy", envs, policy_kwargs=network, seed=0, **options, **own)
    model.set_logger(Logger(None, []))
    before, rollout = actor_critic(model.policy), collected(model)

    options |= {"critic_arch": None, "grad_clip": "global", "max_grad_norm": 0.5}
    options |= {"normalize_obs": False, "normalize_reward": False, "log_std_init": 0}
    options |= {"activation": "tanh", "squash_mean": False}
    options |= {"recompute_advantages": False} if algorithm == "ppo" else {}
    agent = zoo.make(algorithm, env, backend, n_envs=N, **options | network)
    agent.set_weights(before)
    estimates = agent.learner.estimate(rollout)
    assert gap(estimates["advantage"], model.rollout_buffer.advantages.ravel()) < 1e-6
    assert gap(estimates["return"], model.rollout_buffer.returns.ravel()) < 1e-6

    np.random.seed(0)
    shuffles = np.array([np.random.permutation(T * N) for _ in range(PPO["n_epochs"])])
    order = shuffles % T * N + shuffles // T  # it numbers its rows environment by environment
    rates = dict.fromkeys(["actor", "critic"], SHARED["learning_rate"]) | {"clip_range": 0.02}
    metrics = agent.learner.update(rollout | {"order": order}, rates)
    np.random.seed(0)
    model.train()
    assert_same_move(before, agent.weights(), actor_critic(model.policy))
    assert metrics["grad_norm"] > 0.5 and metrics.get("clip_fraction", 1) > 0


def recurrent(policy):
    w, u, b, _ = (x.detach().numpy().T.copy() for x in policy.lstm_actor.parameters())
    lstm = {"entry.weight": w, "entry.bias": b, "recurrent.weight": u}
    return actor_critic(policy) | prefixed("memory", lstm)


@pytest.mark.parametrize("env, backend", [("CartPole-v1", "torch"), ("Pendulum-v1", "tensorflow")])
def test_gae_and_one_update_of_recurrent_ppo(env, backend, monkeypatch):
    """It cuts sequences at episodes' ends and pads them, and we start episodes inside them."""
    options = ON_POLICY | PPO | {"batch_size": 2 * T}
    envs = make_vec_env(lambda: gym.make(env, max_episode_steps=15), N, seed=0)
    network = {"net_arch": WIDTHS, "lstm_hidden_size": 6}
    model = RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, seed=0, **options)
    model.set_logger(Logger(None, []))
    model.policy.lstm_critic = model.policy.lstm_actor  # one LSTM, which both losses train
    model.policy.lstm_actor.bias_hh_l0.requires_grad_(False).zero_()  # and one bias
    before, rollout = recurrent(model.policy), collected(model)

    options |= {"memory": "lstm", "memory_size": 6, "sequence_length": T, "net_arch": WIDTHS}
    options |= {"normalize_obs": False, "normalize_reward": False, "recompute_advantages": False}
    options |= {"activation": "tanh", "grad_clip": "global"}
    agent = zoo.make("ppo", env, backend, n_envs=N, **options)
    agent.set_weights(before)
    estimates = agent.learner.estimate(rollout)
    assert gap(estimates["advantage"], model.rollout_buffer.advantages.ravel()) < 1e-6

    # Its shuffle is a rotation of the environments' rollouts, laid end to end.
    firsts, rows = [1, 2, 0], np.arange(T * N).reshape(T, N)
    turned = [np.roll(rows, -first, axis=1) for first in firsts]
    order = np.array([np.concatenate([x[:, :2], x[:, 2:]], axis=None) for x in turned])
    rates = dict.fromkeys(["actor", "critic"], SHARED["learning_rate"]) | {"clip_range": 0.02}
    metrics = agent.learner.update(rollout | {"order": order}, rates)
    monkeypatch.setattr(np.random, "randint", lambda rows: T * firsts.pop(0))
    model.train()
    assert_same_move(before, agent.weights(), recurrent(model.policy))
    assert metrics["grad_norm"] > 0.5 and metrics["clip_fraction"] > 0


def twins(critic, actor=None):
    first, second = critic.q_networks
    critics = mlp("critic1.mlp", first) | mlp("critic2.mlp", second)
    return critics if actor is None else critics | mlp("actor.mlp", actor)


OFF_POLICY = SHARED | {"batch_size": 32, "tau": 0.3, "buffer_size": 500, "learning_starts": 200}
BALANCE = "InvertedPendulum-v5"


def filled(kind, options, *targets, **network):
    """A model with a full replay. Targets that equal their networks would hide a wrong choice."""
    network["net_arch"] = WIDTHS
    model = kind("MlpPolicy", BALANCE, policy_kwargs=network, seed=0, **options)
    model.learn(200)
    with torch.no_grad():
        for weight in (x for name in targets for x in getattr(model, name).parameters()):
            weight += 0.1 * torch.randn_like(weight)
    return model


def assert_same_two_steps(algorithm, backend, options, model, weights, more):
    """`more` completes our batch with what the model will draw from torch's seed 0."""
    before, drawn = weights(), [model.replay_buffer.sample(32) for _ in range(2)]
    fields = {"obs.vector": "observations", "next.vector": "next_observations"}
    fields |= {"continuous": "actions", "reward": "rewards", "done": "dones"}
    batch = {key: np.stack([getattr(x, name) for x in drawn]) for key, name in fields.items()}
    done = batch.pop("done")[..., 0]
    batch |= {"reward": batch["reward"][..., 0], "discount": 0.9 * (1 - done)}
    assert done.any()

    plain = {"normalize_obs": False, "normalize_reward": False, "net_arch": WIDTHS}
    agent = zoo.make(algorithm, BALANCE, backend, **options | plain)
    agent.set_weights(before)
    rates = dict.fromkeys(["actor", "critic", "alpha"], SHARED["learning_rate"])
    agent.learner.update(batch | more | {"weight": np.ones((2, 32))}, rates)
    model.replay_buffer.sample = lambda *_, **__: drawn.pop(0)
    torch.manual_seed(0)
    model.train(gradient_steps=2, batch_size=32)
    assert_same_move(before, agent.weights(), weights())


@both_backends
def test_one_td3_update(backend):
    options = OFF_POLICY | {"target_policy_noise": 0.4}
    model = filled(sb3.TD3, options, "actor_target", "critic_target")

    def weights():
        target = prefixed("target", twins(model.critic_target, model.actor_target))
        return twins(model.critic, model.actor) | target

    torch.manual_seed(0)
    noise = np.stack([torch.empty(32, 1).normal_(0, 0.4) for _ in range(2)])
    assert np.abs(noise).max() > 0.5
    assert_same_two_steps("td3", backend, options, model, weights, {"noise": noise})


def match_small_constants(model):
    model.actor.action_dist.epsilon = 0.0  # its tanh correction is log(1 - a^2 + 1e-6)
    model.critic.optimizer.param_groups[0]["eps"] /= 2  # as its critics' loss is half of ours


def soft_weights(model):
    actor = model.actor
    mean, log_std = (mlp("actor.mlp", actor.latent_pi, x) for x in (actor.mu, actor.log_std))
    heads = {k: np.concatenate([mean[k], log_std[k]], axis=-1) for k in mean if "head" in k}
    found = mean | heads | twins(model.critic)
    if model.log_ent_coef is not None:
        found["log_alpha"] = model.log_ent_coef.detach().numpy().copy()
    return found


@pytest.mark.parametrize(
    "backend, own",
    [("torch", {"target_entropy": 0.6}), ("torch", {"ent_coef": 0.3}), ("tensorflow", {})],
)
def test_one_sac_update(backend, own):
    model = filled(sb3.SAC, OFF_POLICY | own, "critic_target")
    match_small_constants(model)

    def weights():
        return soft_weights(model) | prefixed("target", twins(model.critic_target))

    torch.manual_seed(0)
    noise = np.stack([torch.randn(32, 1) for _ in range(4)])
    more = {"noise": noise[0::2], "next_noise": noise[1::2], "bonus_weight": np.full(2, 0.3)}
    assert_same_two_steps("sac", backend, OFF_POLICY | own, model, weights, more)


RENORM = {"weight": "scale", "bias": "bias", "running_mean": "ra_mean", "running_var": "ra_var"}


@both_backends
@pytest.mark.parametrize("warm", [False, True])
def test_one_crossq_update(backend, warm, monkeypatch):
    """After the warm-up the two place the norm's epsilon differently, so there it is left out."""
    options = {key: x for key, x in OFF_POLICY.items() if key != "tau"} | {"policy_delay": 2}
    network = {"activation_fn": torch.nn.Tanh, "renorm_warmup_steps": 0 if warm else 100}
    if warm:
        network["batch_norm_eps"] = 0.0
        monkeypatch.setattr(f"backends.{backend}.renorm.EPS", 0.0)
    model = filled(CrossQ, options, **network)
    match_small_constants(model)
    networks = zip(
        ("actor", "critic1", "critic2"), (model.actor, *model.critic.q_networks), strict=True
    )
    renorms = {
        f"{name}.mlp.renorms.{i}": layer
        for name, module in networks
        for i, layer in enumerate(x for x in module.modules() if isinstance(x, BatchRenorm1d))
    }
    for layer in renorms.values():
        layer.steps += 1

    def weights():
        found = soft_weights(model)
        for name, layer in renorms.items():
            own = {key: getattr(layer, its).detach().numpy().copy() for key, its in RENORM.items()}
            found |= prefixed(name, own | {"running_steps": np.float32([layer.steps])})
        return found

    torch.manual_seed(0)
    noise = np.stack([torch.randn(32, 1) for _ in range(3)])  # a', a', and then the actor's a
    more = {"next_noise": noise[:2], "noise": noise[[2, 2]]}
    options |= {"activation": "tanh", "renorm_warmup_steps": network["renorm_warmup_steps"]}
    assert_same_two_steps("crossq", backend, options, model, weights, more)
