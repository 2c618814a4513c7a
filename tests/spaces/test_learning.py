"""Each kind of space is learned: two cues, each with its own best action."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from tests.envs.tiny import Doors, make
from zoo.envs.spaces import tree

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ON_POLICY = {"n_steps": 8, "log_std_init": -1, "normalize_advantage": True}
REPLAY = {"n_envs": 8, "train_freq": 1, "batch_size": 64, "learning_starts": 400}
# An actor that follows an untrained critic runs into tanh's flat ends, and stays there.
PATIENT = {"learning_starts": 2000, "gradient_steps": 5, "policy_delay": 4, "head_scale": 0.01}
SETTINGS = {
    "vpg": (6000, ON_POLICY | {"learning_rate": 1e-2}),
    "ppo": (3000, ON_POLICY | {"learning_rate": 5e-3, "n_epochs": 3, "clip_range": 0.2}),
    "naf": (2000, REPLAY | {"learning_rate": 1e-2, "noise_std": 0.5}),
    "td3": (3600, REPLAY | PATIENT | {"learning_rate": 1.5e-2, "activation": "gelu"}),
    "bdq": (1600, REPLAY | {"learning_rate": 1e-2, "bins": 5, "exploration_final_eps": 0.3}),
}


def trained(algorithm, backend, env, **options):
    steps, settings = SETTINGS[algorithm]
    settings = settings | {"net_arch": [32], "lr_schedule": "linear", "image_encoder": "pixels"}
    return make(algorithm, env, backend, **settings | options).learn(steps)


class Quiz(gym.Env):
    """One step: the reward is minus the distance from the action that goes with the cue."""

    def __init__(self, seen, cues, acted, answers):
        self.observation_space, self.action_space = seen, acted
        self.cues, self.answers = cues, answers

    def misses(self, action, cue):
        """1 for each wrong choice; for a Box, the distance in halves of any range it has."""
        found = []
        for path, leaf in tree.leaves(self.action_space, ""):
            miss = np.subtract(*(tree.descend(x, path, "") for x in (action, self.answers[cue])))
            if isinstance(leaf, Box):
                found.append(miss / ((leaf.high - leaf.low) / 2 if leaf.high.max() < 1e9 else 1))
            else:
                found.append(miss != 0)
        return np.abs(np.concatenate(found, axis=None).astype(float))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return copy.copy(self.cues[self.cue]), {}

    def step(self, action):
        return self.cues[0], -np.sum(self.misses(action, self.cue) ** 2), True, False, {}

    def worst_miss(self, agent):
        actions = [agent.predict(cue) for cue in self.cues]
        assert all(map(self.action_space.contains, actions))
        return max(self.misses(action, cue).max() for cue, action in enumerate(actions))


def pictures(*shape):
    """The same pixels in another order, so that brightness tells nothing."""
    first = (np.random.default_rng(0).random(shape) < 0.3) * np.uint8(255)
    return Box(0, 255, shape, np.uint8), [first, np.flip(first)]


PICTURE, (LEFT, RIGHT) = pictures(6, 6, 3)
VECTOR, MOST = Box(-1, 1, (1,)), np.finfo(np.float32).max
OBSERVATIONS = {
    "vector": (VECTOR, [[-1.0], [1.0]]),
    "scalar float64": (Box(-1, 1, (), np.float64), [-1.0, 1.0]),
    "integer matrix": (Box(-2, 2, (2, 2), np.int16), [[[1, 0], [0, -1]], [[1, 0], [0, 1]]]),
    "bools": (Box(0, 1, (2,), bool), [[True, False], [False, True]]),
    "discrete": (Discrete(5, start=-3), [-3, 1]),
    "multi-discrete": (MultiDiscrete([2, 4], start=[7, -1]), [[8, -1], [8, 2]]),
    "multi-binary": (MultiBinary([2, 2]), [[[1, 0], [0, 1]], [[1, 0], [1, 0]]]),
    "nested": (
        Dict(a=VECTOR, b=Tuple([Discrete(2), Dict(c=Discrete(3))])),
        [{"a": [0.5], "b": (1, {"c": c})} for c in (0, 2)],
    ),
    "channels last": (PICTURE, [LEFT, RIGHT]),
    "channels first": pictures(2, 5, 6),
    "no channels": pictures(5, 5),
    "Nature's size": pictures(36, 36, 1),
    "image decides": (Tuple([PICTURE, VECTOR]), [(LEFT, [0.5]), (RIGHT, [0.5])]),
    "vector decides": (Tuple([PICTURE, VECTOR]), [(LEFT, [-1.0]), (LEFT, [1.0])]),
}
ACTIONS = {
    "discrete": (Discrete(4, start=-2), [-2, 1]),
    "unequal branches": (MultiDiscrete([2, 5, 3], start=[1, -2, 0]), [[1, 2, 0], [2, -2, 1]]),
    "multi-binary": (MultiBinary(3), [[1, 0, 1], [0, 1, 1]]),
    "box": (VECTOR, [[-0.5], [0.5]]),
    "lopsided": (Box(np.float32([0, -300]), np.float32([0.4, -100])), [[0.1, -150], [0.3, -250]]),
    "float64 matrix": (Box(2, 6, (2, 1), np.float64), [[[3], [5]], [[5], [4]]]),
    "unbounded": (Box(-np.inf, np.inf, (1,)), [[-1.5], [1.5]]),
    "float-max": (Box(-MOST, MOST, (1,)), [[-1.5], [1.5]]),
    "half-bounded": (Box(20, np.inf, (1,)), [[20.5], [21.5]]),
    "two boxes": (Tuple([VECTOR, Box(0, 8, ())]), [([-0.5], 6), ([0.5], 2)]),
    "mixed": (
        Dict(gear=Discrete(3, start=1), wheel=Tuple([Box(0, 4, (1,)), MultiBinary(1)])),
        [{"gear": 1, "wheel": ([3], [0])}, {"gear": 3, "wheel": ([1], [1])}],
    ),
}
SLOWER = {"learning_rate": 1e-3}  # convolutions die at the rates that suit one small layer
CASES = [
    ("vpg", "torch", "discrete", "multi-binary", {}),
    ("vpg", "tf", "bools", "float-max", {}),
    ("vpg", "torch", "channels first", "discrete", SLOWER),
    ("vpg", "tf", "multi-discrete", "mixed", {}),
    ("ppo", "torch", "nested", "mixed", {}),
    ("ppo", "tf", "multi-binary", "unequal branches", {}),
    ("ppo", "torch", "scalar float64", "unbounded", {}),
    ("ppo", "torch", "vector", "half-bounded", {}),
    ("ppo", "tf", "Nature's size", "discrete", SLOWER | {"n_epochs": 1}),
    ("ppo", "torch", "vector decides", "discrete", {"learning_rate": 3e-3, "n_epochs": 2}),
    ("naf", "torch", "integer matrix", "lopsided", {}),
    ("naf", "tf", "no channels", "float64 matrix", {"learning_rate": 3e-3}),
    ("td3", "torch", "discrete", "two boxes", {}),
    ("td3", "tf", "nested", "lopsided", {}),
    ("bdq", "torch", "multi-binary", "unequal branches", {}),
    ("bdq", "tf", "multi-discrete", "mixed", {}),
    ("bdq", "torch", "channels last", "box", SLOWER | {"batch_size": 16}),
    ("bdq", "tf", "image decides", "multi-binary", {"learning_rate": 2e-3, "batch_size": 32}),
]


@pytest.mark.parametrize(("algorithm", "backend", "seen", "acted", "options"), CASES)
def test_the_best_action_is_learned(algorithm, backend, seen, acted, options):
    quiz = Quiz(*OBSERVATIONS[seen], *ACTIONS[acted])
    # A policy blind to the cue misses by 0.5 or more.
    assert quiz.worst_miss(trained(algorithm, backend, lambda: copy.copy(quiz), **options)) < 0.2


class Recall(gym.Env):
    """The cue is shown once, in an array that is then wiped; the answer is due a step later."""

    observation_space, action_space = VECTOR, Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.due = self.np_random.integers(2), False
        self.obs = np.float32([2 * self.cue - 1])
        return self.obs, {}

    def step(self, action):
        self.obs[0], done, self.due = 0, self.due, True
        return self.obs, float(done and action == self.cue), done, False, {}


def test_a_frame_stack_remembers():
    assert trained("ppo", "torch", Recall, frame_stack=2).evaluate(20).mean == 1


@pytest.mark.parametrize(("algorithm", "backend"), [("vpg", "tf"), ("ppo", "torch")])
def test_the_best_open_door_is_learned(algorithm, backend):
    agent = trained(algorithm, backend, Doors, gamma=0.0)
    masks = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 1, 1]]
    assert agent.predict([0] * 4, action_mask=masks).tolist() == [2, 3, 3, 4]


@pytest.mark.parametrize("backend", ["torch", "tf"])
def test_q_targets_look_only_at_open_doors(backend):
    # The better of two open doors pays 10/3 on average, so Q(door) = door + gamma (10/3) / (1 -
    # gamma). A target that ignored the mask would put 4 in place of 10/3.
    agent = trained("bdq", backend, Doors, gamma=0.5, target_update_interval=48, n_steps=1)
    assert agent.outputs(0)["q"][0] == pytest.approx(np.arange(1, 5) + 10 / 3, abs=0.2)
