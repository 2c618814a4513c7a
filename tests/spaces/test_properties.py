"""What holds for every space."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st

from tests.envs.tiny import make
from tests.spaces import generated
from tests.spaces.generated import action_spaces, nested, observation_spaces, quick, seeds
from zoo.envs.spaces import tree
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.spaces.observations import ObservationCodec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WILD = [0.0, 1.0, -1.0, 0.3, -7.0, 1e15, -1e15]


@quick(100)
@given(action_spaces | observation_spaces)
def test_a_space_comes_back_from_json(space):
    back = tree.from_json(json.loads(json.dumps(tree.to_json(space), allow_nan=False)))
    for (path, leaf), (same_path, same) in zip(
        tree.leaves(space, ""), tree.leaves(back, ""), strict=True
    ):
        assert (path, leaf.dtype) == (same_path, same.dtype)
        if isinstance(leaf, spaces.Box):  # its own == allows a tolerance
            assert np.array_equal([leaf.low, leaf.high], [same.low, same.high])
        else:
            assert leaf == same


@quick(150)
@given(action_spaces, st.sampled_from([None, 2, 5]), seeds)
def test_whatever_the_network_gives_the_action_is_in_its_space(space, bins, seed):
    codec, rng = ActionCodec(space, bins), np.random.default_rng(seed)
    action = {
        "discrete": rng.integers(0, np.array(codec.branches, int), (6, len(codec.branches))),
        "continuous": rng.choice(WILD, (6, codec.continuous)).astype(np.float32),
    }
    assert all(space.contains(one) for one in codec.for_each(action))


@quick(60)
@given(generated.boxes(bounded=True))
def test_minus_one_and_one_are_the_bounds(box):
    ends = np.repeat([[-1.0], [1.0]], box.low.size, axis=1)
    for codec, action in [
        (ActionCodec(box), {"continuous": ends}),
        (ActionCodec(box, bins=7), {"discrete": (ends.astype(int) + 1) * 3}),
    ]:
        found = np.array(codec.for_each(action), float)
        np.testing.assert_allclose(found, np.array([box.low, box.high], float), atol=1e-13)


@quick(60)
@given(nested(generated.choices), seeds)
def test_a_mask_means_what_it_means_to_gymnasium(space, seed):
    rng = np.random.default_rng(seed)

    def single(leaf):
        """A mask in Gymnasium's form that leaves one action."""

        def one_hots(sizes):
            if np.ndim(sizes):
                return tuple(map(one_hots, sizes))
            return np.eye(sizes, dtype=np.int8)[rng.integers(sizes)]

        if isinstance(leaf, spaces.MultiBinary):
            return rng.integers(2, size=leaf.shape, dtype=np.int8)
        return one_hots(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)

    mask = tree.assemble(space, (single(leaf) for _, leaf in tree.leaves(space, "")))
    codec = ActionCodec(space)
    index = np.flatnonzero(codec.mask(mask)) - np.cumsum((0, *codec.branches[:-1]))
    ours, theirs = codec.for_each({"discrete": index[None]})[0], space.sample(mask)
    assert np.array_equal(spaces.flatten(space, ours), spaces.flatten(space, theirs))


@quick(100)
@given(observation_spaces, seeds)
def test_encoding_loses_nothing_and_a_batch_is_its_rows(space, seed):
    space.seed(seed)
    codec, some = ObservationCodec(space, "float64", False, 0), [space.sample() for _ in range(3)]
    batch = concatenate(space, some, create_empty_array(space, 3))
    raw, batched = codec.from_user(batch)
    assert batched
    together = codec.encode(raw)
    for row, obs in enumerate(some):
        raw, batched = codec.from_user(obs)
        alone = codec.encode(raw)
        assert not batched
        assert data_equivalence({key: x[row][None] for key, x in together.items()}, alone, True)
        expected = [
            spaces.flatten(leaf, tree.descend(obs, path, "")).astype(float)
            if not isinstance(leaf, spaces.MultiDiscrete)
            else (np.arange(leaf.nvec.sum()) < leaf.nvec.size).astype(float)
            for path, leaf in tree.leaves(space, "")
        ]
        found = np.concatenate([x.ravel() for x in alone.values()])
        assert np.array_equal(np.sort(found), np.sort(np.concatenate(expected)))
        assert all(x.dtype == np.uint8 for key, x in alone.items() if key != "vector")


class Sampler(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        ends = self.np_random.random(2) < 0.2
        return self.observation_space.sample(), self.np_random.random(), *ends, {}


BOUNDED = generated.boxes(bounded=True)
TAKES = {
    "vpg": action_spaces,
    "ppo": action_spaces,
    "naf": nested(BOUNDED),
    "td3": nested(BOUNDED),
    "sac": nested(BOUNDED),
    "crossq": nested(BOUNDED),
    "bdq": nested(BOUNDED | generated.choices),
}


@pytest.mark.parametrize("algorithm", TAKES)
@quick(3)
@given(data=st.data())
def test_any_pair_of_spaces_trains(algorithm, data):
    seen, acted = data.draw(observation_spaces), data.draw(TAKES[algorithm])
    frames = data.draw(st.integers(1, 2))
    options = {"n_envs": 2, "frame_stack": frames, "normalize_obs": data.draw(st.booleans())}
    options |= {"train_freq": 1} if algorithm == "bdq" else {}
    with make(algorithm, Sampler(seen, acted), **options) as agent:
        before = agent.weights()
        agent.learn(12)
        assert not data_equivalence(before, agent.weights(), exact=True)
        obs = agent.observation_space.sample()
        assert acted.contains(agent.predict(obs))
        assert acted.contains(agent.predict(obs, deterministic=False))
        batch = agent.predict(batch_space(agent.observation_space, 3).sample())
        assert batch_space(acted, 3).contains(batch)
