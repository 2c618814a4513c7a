"""Memory in the training loop: what the rollout keeps, and each of the usual mistakes."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import zoo
from backends.torch.engine.flat import RECORDING
from backends.torch.memory import CELLS
from examples.remembering import Cue
from tests.runs.common import assert_same
from zoo.algorithms import registry
from zoo.seam import part
from zoo.specs import ppo

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")
SMALL = {"memory_size": 5, "net_arch": [6], "n_steps": 8, "total_steps": 96, "eval_freq": 0}
SMALL |= {"dtype": "float64", "normalize_obs": False}
SEQUENCES = {"sequence_length": 4, "batch_size": 13, "n_epochs": 2}
LIMIT = 5


class Corridor(gym.Env):
    """Shows its clock and a picture, and forbids an action. It ends at random or at the limit."""

    observation_space = spaces.Dict(
        clock=spaces.Box(0, LIMIT, (1,)), view=spaces.Box(0, 1, (5, 5, 1), np.uint8)
    )
    action_space = spaces.Discrete(3)

    def _observe(self):
        view = self.np_random.integers(2, size=(5, 5, 1), dtype=np.uint8)
        mask = np.arange(3) != self.np_random.integers(3)
        return {"clock": np.float32([self.clock]), "view": view}, {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self._observe()

    def step(self, action):
        self.clock += 1
        obs, info = self._observe()
        reward = float(action * self.clock)
        return obs, reward, self.np_random.random() < 0.15, self.clock == LIMIT, info


def small(algorithm="ppo", backend="torch", env=Corridor, **changes):
    options = SMALL | {"memory": "lstm", "n_envs": 2} | (SEQUENCES if algorithm == "ppo" else {})
    return zoo.make(algorithm, env, backend, **options | changes)


@pytest.fixture(scope="module", params=["at once", "on the next step"])
def updates(request):
    """The algorithm, and each update's rollout with the weights that collected it."""
    vector = gym.vector.SyncVectorEnv([Corridor] * 2)
    agent = small(env=Corridor if request.param == "at once" else vector, total_steps=192)
    policy, seen = agent._policy, []
    update = policy.update

    def recorded(batch, rates):
        seen.append((agent.weights(), {key: x.copy() for key, x in batch.items()}))
        return update(batch, rates)

    policy.update = recorded
    agent.learn()
    return policy.algorithm, seen


def test_the_ratio_is_one_until_the_weights_move(updates):
    algorithm, seen = updates
    setup, rates = algorithm.setup, {"clip_range": 1e-9}
    for weights, rollout in seen:
        for batch in ppo.minibatches(
            setup, rollout, partial(ppo.estimate, setup, weights, rollout)
        ):
            losses = ppo.losses(setup, weights, batch, ppo.targets(setup, weights, batch), rates)
            assert losses["clip_fraction"] == 0
    assert any(rollout["obs.memory"][0].any() for _, rollout in seen)


def test_the_state_is_zero_at_each_episodes_start_and_only_there(updates):
    for _, rollout in updates[1]:
        starts = rollout["obs.vector"][..., 0] == 0
        np.testing.assert_array_equal(~rollout["obs.memory"].any(axis=-1), starts)


def test_a_truncation_is_valued_with_the_state_that_saw_the_whole_episode(updates):
    (algorithm, seen), checked = updates, 0
    for weights, rollout in seen:
        obs, tail = part(rollout, "obs"), part(rollout, "tail")
        whole = (obs["vector"][..., 0] == LIMIT - 1) & ~rollout["terminated"]
        for end, n in np.argwhere(whole):
            steps = range(max(end + 1 - LIMIT, 0), end + 1)
            if obs["vector"][steps, n, 0].tolist() != list(range(LIMIT)):
                continue  # it began under other weights, or stands in for a reset
            state = algorithm.first_state(1)
            for t in steps:
                now = {key: x[t, n, None] for key, x in obs.items()} | state
                state = algorithm.next_state(ppo.infer(algorithm.setup, weights, now))
            row = rollout["next_index"][end, n] - whole.size
            assert tail["vector"][row, 0] == LIMIT
            np.testing.assert_allclose(tail["memory"][row], state["memory"][0], atol=1e-12)
            checked += 1
    assert checked >= 3


def test_minibatches_are_whole_sequences_with_every_row_once_and_no_padding(updates):
    algorithm, seen = updates
    orders = np.concatenate([rollout["order"] for _, rollout in seen])
    for order in orders:
        assert sorted(order) == list(range(16))
        batches = [order[cut].reshape(4, -1) for cut in algorithm.options.minibatches(16)]
        assert [rows.shape[1] for rows in batches] == [3, 1]
        assert all((np.diff(rows, axis=0) == 2).all() for rows in batches)  # two environments
    assert len(np.unique(orders, axis=0)) > 5


@pytest.mark.parametrize(
    "algorithm, memory, backend, other",
    [("ppo", "lstm", "torch", "tensorflow"), ("vpg", "gru", "tensorflow", "torch")],
)
def test_a_resume_in_mid_episode_keeps_the_state(algorithm, memory, backend, other, tmp_path):
    agent = small(algorithm, backend, Cue, memory=memory).learn(26)
    agent.save(tmp_path)
    load = partial(zoo.load, tmp_path, env=Cue)
    forgetful = load("torch")
    forgetful._run.ready().carried["memory"][:] = 0
    expected = agent.learn().weights()
    assert_same(load().learn(), agent)

    def gap(twin):
        return max(np.abs(x - expected[key]).max() for key, x in twin.learn().weights().items())

    assert gap(load(other)) < 1e-10 and gap(forgetful) > 1e-7


def test_evaluation_keeps_the_state_between_steps():
    agent = small(head_scale=10.0)

    def total(seed, forget):
        env, act, earned, over = Corridor(), agent.actor(), 0.0, False
        obs, info = env.reset(seed=seed)
        while not over:
            act.reset(forget)
            obs, reward, *ends, info = env.step(act(obs, info["action_mask"]))
            earned, over = earned + reward, any(ends)
        return earned

    returns = agent.evaluate(12, seed=0).returns.tolist()
    assert returns == [total(seed, False) for seed in range(12)]
    assert returns != [total(seed, True) for seed in range(12)]


class Dropping(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(0.5))

    def forward(self, obs):
        return self.layers(obs)


def test_it_trains_an_own_encoder_and_dropout_leaves_the_ratio_at_one():
    options = {"n_epochs": 1, "batch_size": 16, "log_freq": 16, "env_kwargs": {"delay": 2}}
    agent = small(env=Cue, encoder=Dropping, head_scale=1.0, **options)
    before, after = agent.weights(), agent.learn().weights()
    assert all((after[key] != x).any() for key, x in before.items() if "normalizer" not in key)
    assert abs(agent.metrics["kl"]) < 1e-12
    assert agent.evaluate(2).lengths.tolist() == [3, 3]


def test_it_learns_a_cue_that_no_policy_without_memory_can():
    options = {"env_kwargs": {"delay": 3}, "n_steps": 8, "batch_size": 64, "n_epochs": 2}
    options |= {"learning_rate": 0.01, "total_steps": 1600, "eval_freq": 0}
    assert zoo.make("ppo", Cue, "torch", memory="gru", **options).learn().evaluate(40).mean == 1


@pytest.mark.parametrize("cell", CELLS)
def test_the_compiled_loop_has_the_plain_ones_values_and_gradients(cell):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layer = CELLS[cell](3, 4).double()
        features, state, direction = (
            torch.randn(18, width).double() for width in (3, *[4 if cell == "gru" else 8] * 2)
        )
        ended = torch.rand(6, 3) < 0.25

    def results(recording):
        token = RECORDING.set(recording)
        try:
            states = layer(features.requires_grad_(), state, ended)
        finally:
            RECORDING.reset(token)
        return states, *torch.autograd.grad(states, [features, *layer.parameters()], direction)

    fast, plain = results(True), results(False)
    assert type(fast[0].grad_fn) is not type(plain[0].grad_fn)
    torch.testing.assert_close(fast, plain, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "algorithm, options, remedy",
    [
        ("sac", {"memory": "gru"}, "Use ppo or vpg"),
        ("bdq", {"memory": "lstm"}, "frame_stack"),
        ("ppo", {"memory": "rnn"}, "'gru' or 'lstm'"),
        ("ppo", {"memory": "gru", "batch_size": 16}, "Raise batch_size to 32"),
        ("ppo", {"memory": "gru", "n_steps": 50, "sequence_length": 16}, "multiple of"),
        ("sac", {"her": True}, "achieved_goal"),
    ],
)
def test_what_cannot_work_is_refused_before_training(algorithm, options, remedy):
    with pytest.raises(zoo.ZooError, match=remedy):
        zoo.make(algorithm, "Pendulum-v1", **options)


@pytest.mark.parametrize("given", [{}, {"sequence_length": 48}, {"n_steps": 127}])
def test_every_choice_in_the_tuning_space_can_hold_a_sequence(given):
    kind, given = registry.algorithm("ppo"), given | {"memory": "gru"}
    space = kind.search_space(given)
    assert "memory_size" in space and "memory_size" not in kind.search_space({})
    for n_steps in space.get("n_steps", [127]):
        for batch_size in space["batch_size"]:
            kind.options_type(**{"n_steps": n_steps, "batch_size": batch_size} | given)
