"""Exports some agents, has `clean.py` play them, and measures the gaps to their own actions."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from benchmarks.exports import clean
from benchmarks.exports.policies import leaves
from zoo.envs.spaces.actions import ActionCodec
from zoo.export.formats import FORMATS

BATCHES = (1, 2, 33)
STEPS_WITH_MEMORY = 8


class Case:
    """`observe` gives one observation; by default, a sample of the space."""

    def __init__(self, agent, masked=False, observe=None, formats=(*FORMATS, "module")):
        self.agent, self.masked, self.formats = agent, masked, formats
        agent.observation_space.seed(0)
        self.observe = observe or agent.observation_space.sample
        self.expected = []  # for each batch size, the actions at each step

    def write(self, folder: Path) -> None:
        for name in self.formats:
            if name == "module":
                torch.save(self.agent.to_torch(), folder / "module.pt")
            else:
                self.agent.export(folder / f"policy.{name}")
        played = [self.episode(count) for count in BATCHES]
        (folder / "episodes.pickle").write_bytes(pickle.dumps((self.layout, played)))

    def episode(self, count):
        agent, options, rng = self.agent, self.agent.options, np.random.default_rng(count)
        memory = getattr(options, "memory", None)
        act = agent.actor(n_envs=count) if memory else agent.predict
        feeds, actions = [], []
        for _ in range(STEPS_WITH_MEMORY if memory else 1):
            rows, space = [self.observe() for _ in range(count)], agent.observation_space
            obs = concatenate(space, rows, create_empty_array(space, count))
            feed, mask = leaves(obs, "obs"), None
            arguments, outputs = [_named(space, iter(feed))], []
            if self.masked:
                mask = feed["action_mask"] = _mask(ActionCodec(agent.action_space), count, rng)
                arguments.append("action_mask")
            state = memory and ("state_" if "state" in feed else "state")
            if state:
                size = options.memory_size * (2 if memory == "lstm" else 1)
                feed[state], outputs = np.zeros((count, size), options.dtype), ["next_state"]
                arguments.append(state)
            feeds.append(feed)
            actions.append(leaves(act(obs, action_mask=mask), "action"))
        self.layout = {"arguments": arguments, "outputs": [*actions[0], *outputs], "state": state}
        self.expected.append(actions)
        return feeds

    def gap(self, episodes, same_types: bool) -> float:
        gaps = []
        for found, expected in zip(sum(episodes, []), sum(self.expected, []), strict=True):
            for name, wanted in expected.items():
                x = found[name]
                if x.shape != wanted.shape or (same_types and x.dtype != wanted.dtype):
                    return np.inf
                gaps.append(np.abs(x.astype(float) - wanted).max())
        return float(np.max(gaps))


def gaps(cases: dict[str, Case], root: Path) -> dict[tuple[str, str], float]:
    """The largest difference in any action, by case and by the way that the model was loaded."""
    for name, case in cases.items():
        (root / name).mkdir()
        case.write(root / name)
    found = {}
    for runtime in clean.RUNTIMES:
        command = [sys.executable, "-I", clean.__file__, runtime, root]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr[-3000:])
        for (name, way), played in pickle.loads((root / f"{runtime}.pickle").read_bytes()).items():
            found[name, way] = cases[name].gap(played, same_types=way != "tflite")
    return found


def _named(space, names):
    """The inputs' names, nested as the space is. A flat Dict's keys come in the opposite order."""
    if isinstance(space, spaces.Tuple):
        return tuple(_named(part, names) for part in space)
    if not isinstance(space, spaces.Dict):
        return next(names)
    parts = {key: _named(part, names) for key, part in space.items()}
    is_flat = all(isinstance(part, str) for part in parts.values())
    return dict(reversed(parts.items())) if is_flat else parts


def _mask(actions, count, rng):
    """About half of each branch's choices, and at least one."""
    scores = [rng.random((count, size)) for size in actions.choices]
    return np.hstack([x >= np.median(x, axis=1, keepdims=True) for x in scores]).astype(np.int8)
