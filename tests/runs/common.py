"""Small runs, and ways to compare and damage them."""

import json

import gymnasium as gym
import numpy as np

import zoo
from benchmarks.resume_kills import CASES
from zoo.storage import checkpoint

TOTAL = 400


def small(algorithm="td3", backend="torch", env=None, **changes):
    own, options = CASES[algorithm]
    options = options | {"total_steps": TOTAL} | ({} if env is None else {"env_kwargs": {}})
    return zoo.make(algorithm, env or own, backend, **options | changes)


def assert_same(agent, other):
    """Bit for bit: weights, normalisers, optimiser and episodes."""
    assert agent.steps == other.steps
    ours, theirs = (a.weights() | a.learner.export_state() for a in (agent, other))
    assert {k: x.tobytes() for k, x in ours.items()} == {k: x.tobytes() for k, x in theirs.items()}
    np.testing.assert_array_equal(agent.episodes, other.episodes, strict=True)


def part_file(run, name):
    return run / "checkpoint" / checkpoint.read_manifest(run)["parts"][name]["file"]


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("[!.]*") if path.is_file()}


def rewrite(run, change):
    """Change a manifest as its sender could, with a checksum to match."""
    content = checkpoint.read_manifest(run)
    change(content)
    signed = content | {"sha256": checkpoint._digest(content)}
    checkpoint.manifest_path(run).write_text(json.dumps(signed))


class Walk(gym.Env):
    """A walk on a line. With `limit=None` it never ends."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, limit=17):
        self.limit = limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.normal(size=1), 0
        return self.x, {}

    def step(self, action):
        self.x, self.t = 0.9 * self.x + action + self.np_random.normal(size=1), self.t + 1
        return self.x, -abs(self.x.item()), False, self.t == self.limit, {}


def walker(env=Walk, backend="torch", **options):
    """96 steps of VPG, with an evaluation every 16."""
    tiny = {"n_envs": 1, "n_steps": 8, "net_arch": [4], "eval_episodes": 1, "compile": False}
    return zoo.make("vpg", env, backend, **tiny | {"total_steps": 96, "eval_freq": 16} | options)
