"""Under the preset "sb3", options have that library's defaults and meanings."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from sb3_contrib import CrossQ
from stable_baselines3.common.buffers import ReplayBufferSamples
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.common.vec_env import VecNormalize

import zoo
from zoo.specs import optim
from zoo.training.normalizers import ReturnMoments, ReturnScale

pytestmark = pytest.mark.xdist_group("sb3")

THEIRS = {"ppo": sb3.PPO, "vpg": sb3.A2C, "bdq": sb3.DQN, "td3": sb3.TD3, "sac": sb3.SAC}


def task(name):
    return "CartPole-v1" if name == "bdq" else "Pendulum-v1"


def make(name, **options):
    return zoo.make(name, task(name), preset="sb3", **options)


@pytest.mark.parametrize("name, kind", [*THEIRS.items(), ("crossq", CrossQ)])
def test_every_default_is_theirs(name, kind):
    agent, model = make(name), kind("MlpPolicy", task(name))
    ours = dict(agent.options)
    theirs = {key: x.default for key, x in inspect.signature(kind).parameters.items()}
    shared = ours.keys() & theirs.keys() - {"seed"}
    assert len(shared) > 8 and {k: ours[k] for k in shared} == {k: theirs[k] for k in shared}
    if name != "crossq":  # all else that a model holds: its layers, optimiser and noise
        carried = zoo.from_sb3(model)
        differing = {key for key, x in carried.options if x != ours[key]}
        assert differing <= {"image_encoder", "critic_arch", "target_entropy"}  # in other words
        assert name != "sac" or model.target_entropy == agent.options.wanted_entropy(1)
        assert [x.shape for x in carried.weights().values()] == [
            x.shape for x in agent.weights().values()
        ]
    else:
        assert model.policy.net_arch == {"pi": [*ours["net_arch"]], "qf": [*ours["critic_arch"]]}


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("ppo", {"n_steps": 7, "batch_size": 8, "n_epochs": 2}),
        ("vpg", {}),
        ("bdq", {"learning_starts": 13, "train_freq": 5, "gradient_steps": -1}),
        ("td3", {"learning_starts": 24, "train_freq": (2, "step"), "batch_size": 4}),
    ],
)
def test_a_run_takes_as_many_steps_and_gradient_steps(name, arguments):
    env = make_vec_env(task(name), 3)
    model = THEIRS[name]("MlpPolicy", env, policy_kwargs={"net_arch": [4]}, **arguments).learn(50)
    agent = make(name, n_envs=3, net_arch=[4], **arguments).learn(50)
    optimizer = (model.critic if name == "td3" else model.policy).optimizer
    count = agent.learner.export_state()[f"adam.count.{'q' if name == 'bdq' else 'critic'}"]
    assert (agent.steps, count) == (
        model.num_timesteps,
        int(next(iter(optimizer.state.values()))["step"]),
    )


def test_dqn_takes_the_same_step():
    model = sb3.DQN("MlpPolicy", "CartPole-v1", 0.01, 10, max_grad_norm=0.5, seed=0)
    with torch.no_grad():
        for weight in model.q_net_target.parameters():
            weight += 0.3 * torch.randn_like(weight)
    agent, rng = zoo.from_sb3(model, backend="torch"), np.random.default_rng(0)
    obs, after = rng.normal(size=(2, 32, 4)).astype(np.float32)
    action, reward = rng.integers(2, size=(32, 1)), rng.normal(size=32).astype(np.float32)
    columns = obs, action, after, np.zeros((32, 1), np.float32), reward[:, None]
    model.replay_buffer.sample = lambda *_, **__: ReplayBufferSamples(*map(torch.tensor, columns))
    model.set_logger(configure_logger())
    model.train(3, 32)
    batch = {"obs.vector": obs, "next.vector": after, "discrete": action, "reward": reward}
    batch |= {"discount": np.full(32, 0.99), "weight": np.ones(32), "copy_target": np.array(False)}
    for _ in range(3):
        agent.learner.step(batch, {"q": 0.01})
    for name, expected in zoo.from_sb3(model).weights().items():
        np.testing.assert_allclose(agent.weights()[name], expected, atol=1e-4, err_msg=name)


def test_dqns_target_moves_as_often_and_as_far():
    options = make("bdq", n_envs=3, target_update_interval=7, tau=0.1, train_freq=6).options
    assert options.target_interval == 6 and options.target_step == pytest.approx(1 - 0.9**3)
    with pytest.raises(zoo.OptionError, match="must divide"):
        make("bdq", target_update_interval=3, tau=0.1)


@pytest.mark.parametrize(
    "name, kind", [("rmsprop", torch.optim.RMSprop), ("rmsprop_tf", RMSpropTFLike)]
)
def test_rmsprop_is_theirs(name, kind):
    options, weight = make("vpg", optimizer=name).options, torch.ones(5, dtype=torch.float64)
    theirs, state = kind([weight], lr=0.1, eps=1e-5), [np.ones(5), np.zeros(5), np.zeros(5)]
    for t, gradient in enumerate(np.random.default_rng(0).normal(0, 0.01, (4, 5)), 1):
        weight.grad = torch.tensor(gradient)
        theirs.step()
        state = optim.rmsprop(state[0], gradient, *state[1:], t, 0.1, options)
    np.testing.assert_allclose(state[0], weight.numpy(), rtol=1e-12)


def test_rewards_are_scaled_as_vecnormalize_scales_them():
    env = VecNormalize(make_vec_env("Pendulum-v1", 3, seed=0), clip_reward=2.0)
    env.reset()
    steps = [(*env.step(np.zeros((3, 1)))[1:3], env.get_original_reward()) for _ in range(230)]
    expected, ended, raw = map(np.array, zip(*steps, strict=True))
    options = make("ppo", normalize_reward=True, scaled_reward_clip=2.0).options
    found = ReturnScale(ReturnMoments(options), 3, 0.99).of_rollout(raw.astype(float), ended)
    assert (expected == -2).any()
    np.testing.assert_allclose(found, expected, rtol=2e-3)  # theirs start from a faint prior


def test_ornstein_uhlenbeck_noise_is_theirs():
    np.random.seed(0)
    theirs = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, 0.5))
    algorithm = make("td3", exploration="ou", noise_std=0.5)._run.policy.algorithm
    ours = algorithm.explorer(np.random.RandomState(0))
    for _ in range(5):
        np.testing.assert_allclose(ours.noise((1, 2), 0.0)[0], theirs(), rtol=1e-6)


def test_gaussian_actions_are_clipped_and_the_random_baseline_still_fills_the_box():
    agent, obs, seen = make("ppo"), np.zeros(3), []
    assert agent.outputs(obs)["std"] == pytest.approx(1.0)  # rescaled, it would be 2
    agent.evaluate(1, uniform=True, watch=lambda env: seen.append(env.unwrapped.last_u or 0))
    assert 1.8 < max(seen) <= 2 and -2 <= min(seen) < -1.8


def test_a_fixed_entropy_weight_stands_beside_the_scaled_rewards():
    small = {"net_arch": [4], "learning_starts": 8, "batch_size": 4, "log_freq": 12}
    agent = make("sac", ent_coef=0.2, normalize_reward=True, **small).learn(12)
    assert agent.metrics["alpha"] == pytest.approx(0.2)


@pytest.mark.parametrize("padding, value", [("zeros", 0), ([[3, 4, 5]], [3, 4, 5])])
def test_replay_gives_back_the_stacks_that_were_padded(padding, value):
    options = {"frame_stack": 3, "frame_padding": padding, "env_kwargs": {"max_episode_steps": 4}}
    agent, seen = make("td3", net_arch=[4], total_steps=200, **options), []
    agent.learn(9, lambda agent: seen.append(agent._run.ready().collector.obs["0"][0].copy()))
    assert (seen[3][:2] == value).all() and (seen[4][0] == value).all()
    stored = agent._run.ready().replay.transitions(np.arange(1, 9))["obs.0"]
    assert np.array_equal(stored, seen[:8])


def test_their_forms_of_a_value_are_read():
    arch = {"pi": [3], "vf": [4]}
    options = make("ppo", learning_rate=lambda left: 0.1 * (1 + left), net_arch=arch).options
    assert (options.learning_rate, options.lr_schedule) == (0.2, "0:1 1:0.5")
    assert (options.net_arch, options.critic_arch) == ((3,), (4,))


def test_masks_are_ignored_and_bytes_are_not_scaled():
    zoo.make("ppo", "Taxi-v4", preset="sb3").predict(0)
    as_bytes = gym.spaces.Box(0, 255, (1,), np.uint8)
    env = gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"), lambda _: np.uint8([9]), as_bytes
    )
    policy = zoo.make("ppo", env, preset="sb3")._run.policy
    assert policy.from_user([9], None)[0]["vector"].tolist() == [[9]]
