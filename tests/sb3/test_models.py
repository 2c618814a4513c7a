"""zoo.from_sb3, against the models themselves in their own wrappers."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import (
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)
from torch import nn

import zoo
from tests.runs.test_variants import Depot

pytestmark = pytest.mark.xdist_group("sb3")

VECTOR = spaces.Box(1, 9, (3,))
TABLE = spaces.Box(-2, 2, (2, 3))
PICTURE = spaces.Box(0, 255, (44, 52, 2), np.uint8)
THUMBNAIL = spaces.Box(0, 255, (4, 5, 3), np.uint8)
FORCE = spaces.Box(np.float32([-3, 0]), np.float32([2, 5]))
CHOICE = spaces.Discrete(4)
BOXES = spaces.Dict({"a": PICTURE, "b": VECTOR, "c": TABLE})
MIXED = spaces.Dict(
    {"a": CHOICE, "b": PICTURE, "c": spaces.MultiBinary(2), "d": VECTOR, "e": TABLE}
    | {"f": spaces.MultiDiscrete([2, 3]), "g": spaces.Box(0, 255, (3,), np.uint8)}
)


class Noise(gym.Env):
    """Its observations depend on the seed alone."""

    def __init__(self, observation_space=VECTOR, action_space=CHOICE):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space, self.space = action_space, copy.deepcopy(observation_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.space.seed(int(self.np_random.integers(1000)))
        self.time = 0
        return self.space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.space.sample(), float(self.time), self.time == 5, False, {}


def stack(env):
    return VecFrameStack(env, 3)


def normalize(*keys):
    return lambda env: VecNormalize(env, clip_obs=1.5, norm_obs_keys=list(keys) or None)


def build(kind, observations=VECTOR, actions=CHOICE, wrappers=(), policy=None, more=(), **layers):
    env = make_vec_env(lambda: Noise(observations, actions), 2, seed=0)
    for wrapper in wrappers:
        env = wrapper(env)
    policy = policy or (
        "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    )
    small = {"n_steps": 4} if kind in (sb3.PPO, sb3.A2C) else {"buffer_size": 40, "batch_size": 4}
    small |= {"batch_size": 8, "n_epochs": 1} if kind is sb3.PPO else {}
    layers = {"net_arch": [6]} | ({"ortho_init": False} if "n_steps" in small else {}) | layers
    model = kind(policy, env, policy_kwargs=layers, seed=0, device="cpu", **small | dict(more))
    model.learn(8)
    with torch.no_grad():  # so that the actions vary, and no target equals its network
        for weight in model.policy.parameters():
            weight += 0.5 * torch.randn_like(weight) / weight[0].numel() ** 0.5 * (weight.ndim > 1)
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    return model


def wanted(model, obs):
    """The deterministic action and, as they rank a discrete one's rivals too, the values."""
    tensor, action = model.policy.obs_to_tensor(obs)[0], model.predict(obs, deterministic=True)[0]
    with torch.no_grad():
        if isinstance(model, sb3.DQN):
            return action[0], model.q_net(tensor)[0].max().item()
        if isinstance(model, sb3.TD3 | sb3.SAC):
            scaled = torch.as_tensor(model.policy.scale_action(action))
            return action[0], min(q[0].item() for q in model.critic(tensor, scaled))
        return action[0], model.policy.predict_values(tensor)[0].item()


def check_alike(model, agent, observations, actions):
    """Over two episodes, the model in its wrappers and the agent on raw observations."""
    vec_env, env, act = model.get_env(), Noise(observations, actions), agent.actor()
    vec_env.seed(7)
    theirs, ours = vec_env.reset(), env.reset(seed=7)[0]
    normalizer = model.get_vec_normalize_env()
    unit = np.sqrt(normalizer.ret_rms.var + 1e-8) if normalizer else 1.0
    for _ in range(10):
        action, value = wanted(model, theirs)
        np.testing.assert_allclose(act(ours), action, atol=1e-4)
        if agent.options.frame_stack == 1:
            assert agent.value(ours) / unit == pytest.approx(value, abs=1e-4, rel=1e-4)
        theirs = vec_env.step(np.stack([action] * 2))[0]
        ours, _, ended, _, _ = env.step(action)
        if ended:
            ours = env.reset()[0]
            act.reset()


class Mine(BaseFeaturesExtractor):
    def __init__(self, space, width):
        super().__init__(space, width + 6)
        self.conv = nn.Conv2d(space["a"].shape[0], 2, 3)
        self.dense, self.norm = nn.Linear(2 * 2 * 3, width), nn.BatchNorm1d(width)

    def forward(self, obs):
        seen = self.norm(self.dense(self.conv(obs["a"]).flatten(1)))
        return torch.cat([obs["b"].flatten(1), seen], dim=1)


OWN = {"features_extractor_class": Mine, "features_extractor_kwargs": {"width": 3}}
SMALL = spaces.Dict({"a": THUMBNAIL, "b": TABLE})
CNN = {"policy": "CnnPolicy", "features_extractor_kwargs": {"features_dim": 8}}
MULTI = {"features_extractor_kwargs": {"cnn_output_dim": 5}}
CASES = {
    "Box actions": (sb3.PPO, VECTOR, FORCE, [normalize()], {"net_arch": {"pi": [5, 4], "vf": [3]}}),
    "no layers": (sb3.PPO, CHOICE, spaces.MultiDiscrete([3, 2]), [], {"net_arch": []}),
    "binary": (sb3.A2C, TABLE, spaces.MultiBinary(4), [], {"activation_fn": nn.LeakyReLU}),
    "stack, then normalise": (sb3.PPO, TABLE, FORCE, [stack, normalize()], {}),
    "normalise, then stack": (sb3.A2C, VECTOR, FORCE, [normalize(), stack], {}),
    "stacked pixels": (sb3.PPO, PICTURE, FORCE, [stack], CNN),
    "transposed first": (sb3.A2C, PICTURE, FORCE, [VecTransposeImage, stack], CNN),
    "flattened pixels": (sb3.PPO, THUMBNAIL, FORCE, [stack], {"activation_fn": nn.GELU}),
    "normalised pixels": (sb3.PPO, THUMBNAIL, FORCE, [normalize()], {}),
    "mixed": (sb3.PPO, MIXED, FORCE, [normalize("e")], MULTI),
    "stacked Dict": (sb3.A2C, BOXES, FORCE, [normalize("b", "c"), stack], MULTI),
    "SAC": (sb3.SAC, MIXED, FORCE, [], MULTI | {"net_arch": {"pi": [], "qf": [5, 4]}}),
    "TD3": (sb3.TD3, PICTURE, FORCE, [], CNN | {"net_arch": {"pi": [4], "qf": [5]}}),
    "own extractor": (sb3.PPO, SMALL, FORCE, [normalize("b")], OWN),
    "own extractors": (sb3.TD3, SMALL, FORCE, [], OWN),
    "DQN": (sb3.DQN, VECTOR, CHOICE, [normalize()], {"activation_fn": nn.ELU}),
    "DQN on pixels": (sb3.DQN, PICTURE, CHOICE, [], CNN | {"net_arch": []}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_agent_acts_and_values_as_its_model_does(case, tmp_path):
    kind, observations, actions, wrappers, arguments = CASES[case]
    model = build(kind, observations, actions, wrappers, **arguments)
    agent = zoo.from_sb3(model)
    if case == "stacked Dict":
        agent.save(tmp_path / "run")
        agent = zoo.load(tmp_path / "run")
    check_alike(model, agent, observations, actions)


def test_targets_and_settings_come_along():
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, 0.3), theta=0.2)
    more = {"action_noise": noise, "learning_rate": lambda left: 1e-3 * left, "train_freq": 3}
    model = build(sb3.TD3, actions=FORCE, more=more)
    agent = zoo.from_sb3(model, tau=0.5)
    expected = model.critic_target.qf1[0].weight.detach().numpy().T
    assert np.array_equal(agent.weights()["target.critic2.mlp.hidden.0.weight"], expected)
    found = agent.options
    assert (found.exploration, found.noise_std, found.ou_theta, found.ou_dt) == (
        "ou",
        0.3,
        0.2,
        0.01,
    )
    assert (found.learning_rate, found.lr_schedule) == (1e-3, "0:1 1:0")
    assert (found.n_envs, found.train_freq, found.tau) == (2, 3, 0.5)


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_a_loaded_model_trains_on_and_is_saved_with_its_id(backend, tmp_path):
    env = VecNormalize(VecFrameStack(make_vec_env("CartPole-v1", 2, seed=0), 2))
    model = sb3.A2C("MlpPolicy", env, policy_kwargs={"net_arch": [4]}).learn(20)
    model.save(tmp_path / "model.zip")
    agent = zoo.from_sb3(sb3.A2C.load(tmp_path / "model.zip", env), backend=backend)
    before = agent.weights()
    agent.learn(15).save(tmp_path / "run")
    after = zoo.load(tmp_path / "run")
    assert (
        after.steps == 20 and after.env_name == "CartPole-v1" and after.evaluate(1).lengths[0] > 5
    )
    moved = np.abs(after.weights()["actor.head.weight"] - before["actor.head.weight"]).max()
    assert 0 < moved < 0.05
    assert after.weights()["normalizer.obs.count"] > before["normalizer.obs.count"] == 22


@pytest.mark.parametrize("wrappers", [[], [stack]])
def test_it_trains_on_the_models_own_instances(wrappers):
    more = {"learning_starts": 4, "ent_coef": "auto_0.3"}
    agent = zoo.from_sb3(build(sb3.SAC, actions=FORCE, wrappers=wrappers, more=more))
    assert np.exp(agent.weights()["log_alpha"]) == pytest.approx(0.3, abs=0.01)
    assert agent.learn(12).episodes[:, 1].tolist() == [15, 15]


def test_an_own_extractor_is_saved_and_trains_on_with_vecnormalizes_statistics(tmp_path):
    model = build(sb3.A2C, SMALL, FORCE, [normalize("b")], **OWN)
    zoo.from_sb3(model).save(tmp_path / "run")
    agent = zoo.load(tmp_path / "run", encoder=Mine, env=lambda: Noise(SMALL, FORCE))
    check_alike(model, agent, SMALL, FORCE)
    assert len(set(agent.learn(8).weights()["normalizer.obs.mean"])) == 6
    with pytest.raises(zoo.SpaceError, match="Stack the frames in a Gymnasium wrapper"):
        zoo.from_sb3(build(sb3.A2C, VECTOR, FORCE, [stack], features_extractor_class=Flat))


class Flat(FlattenExtractor):
    pass


def test_an_edited_environment_is_not_taken_for_its_id():
    env = gym.make("CartPole-v1")
    env.unwrapped.gravity = 1.0
    agent = zoo.from_sb3(sb3.A2C("MlpPolicy", env))
    seen = []
    agent.evaluate(1, watch=lambda env: seen.append(env.unwrapped.gravity))
    assert set(seen) == {1.0}


def test_a_model_loaded_without_its_wrappers(tmp_path):
    model = build(sb3.PPO, actions=FORCE, wrappers=[normalize()])
    model.save(tmp_path / "model.zip")
    model.get_env().save(tmp_path / "statistics.pkl")
    bare = sb3.PPO.load(tmp_path / "model.zip")
    with pytest.warns(zoo.ZooWarning, match="trained with VecNormalize"):
        agent = zoo.from_sb3(bare)
    with pytest.raises(zoo.EnvError, match="Pass one as env"):
        agent.learn(8)
    env = VecNormalize.load(tmp_path / "statistics.pkl", make_vec_env(lambda: Noise(VECTOR, FORCE)))
    check_alike(model, zoo.from_sb3(bare, env), VECTOR, FORCE)

    model = build(sb3.A2C, PICTURE, FORCE, [stack], **CNN)
    model.save(tmp_path / "model.zip")
    bare, env = sb3.A2C.load(tmp_path / "model.zip"), Noise(PICTURE, FORCE)
    with pytest.raises(zoo.SpaceError, match="frame_stack"):
        zoo.from_sb3(bare, env)
    check_alike(model, zoo.from_sb3(bare, env, frame_stack=3), PICTURE, FORCE)


def test_a_maskable_model_keeps_its_masks():
    class Masked(Noise):
        def action_masks(self):
            return np.array([True, False, True, True])

    model = MaskablePPO("MlpPolicy", Masked(), n_steps=8, batch_size=8, seed=0)
    agent, obs = zoo.from_sb3(model), np.random.default_rng(0).normal(size=(20, 3))
    masks = np.random.default_rng(0).random((20, 4)) < [1, 0.5, 0.5, 0.5]
    expected = model.predict(obs, deterministic=True, action_masks=masks)[0]
    assert np.array_equal(agent.predict(obs, action_mask=masks), expected)


def edited():
    model = build(sb3.PPO, actions=FORCE)
    model.policy.mlp_extractor.policy_net[1] = nn.Sigmoid()
    return model


UNEVEN = NormalActionNoise(np.zeros(2), np.array([0.1, 0.2]))
REFUSED = {
    "gSDE": lambda: build(sb3.PPO, actions=FORCE, more={"use_sde": True}),
    "Softplus": lambda: build(sb3.A2C, activation_fn=nn.Softplus),
    "n_critics": lambda: build(sb3.SAC, actions=FORCE, n_critics=3),
    "SGD; pass optimizer": lambda: build(sb3.PPO, optimizer_class=torch.optim.SGD),
    "several sigmas": lambda: build(sb3.TD3, actions=FORCE, more={"action_noise": UNEVEN}),
    "cannot take DDPG": lambda: build(sb3.DDPG, actions=FORCE),
    "VecExtractDictObs": lambda: build(
        sb3.A2C, BOXES, wrappers=[lambda env: VecExtractDictObs(env, "b")], policy="MlpPolicy"
    ),
    "would not act as the model does": edited,
    "PPO.load": lambda: "model.zip",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_carried_is_refused_by_name(name):
    model = REFUSED[name]()
    with pytest.raises(zoo.OptionError, match=name):
        zoo.from_sb3(model)


@pytest.mark.parametrize("frames", [1, 2])
def test_a_conversion_that_is_saved_at_once_knows_its_task(frames, tmp_path):
    config = {"tariff": 2, "hours": 8}
    envs = make_vec_env(Depot, 2, env_kwargs={"config": config})
    model = sb3.A2C("MlpPolicy", VecNormalize(VecFrameStack(envs, 2) if frames > 1 else envs))
    zoo.from_sb3(model).save(tmp_path / "run")
    with pytest.raises(zoo.EnvError, match="config.hours is 12, not 8"):
        zoo.load(tmp_path / "run", env=Depot).evaluate(1)
    for env in (Depot(config), lambda: Depot(config)):
        assert zoo.load(tmp_path / "run", env=env).evaluate(1).info["tariff"] == 2

    model.env = None
    zoo.from_sb3(model).save(tmp_path / "bare")
    if frames == 1:
        with pytest.warns(zoo.ZooWarning, match="converted without its environment"):
            zoo.load(tmp_path / "bare", env=Depot).evaluate(1)
