"""python -m benchmarks.exports: every algorithm and kind of space, in every format."""

import statistics
import tempfile
from itertools import cycle
from pathlib import Path

import gymnasium as gym
from gymnasium.spaces import Dict

import zoo
from benchmarks.exports.compare import Case, gaps
from benchmarks.exports.policies import ACTIONS, MOTORS, OBSERVATIONS, VECTOR, scrambled
from benchmarks.publishing import keep, publish
from zoo.algorithms.registry import ALGORITHMS
from zoo.specs.networks import ACTIVATIONS

TITLES = {
    "onnx": "`.onnx`",
    "pt2": "`.pt2`",
    "module": "`to_torch()`, pickled",
    "keras": "`.keras`",
    "savedmodel": "SavedModel, `serve`",
    "signature": "SavedModel, `serving_default`",
    "tflite": "`.tflite`",
}
TRAINED = [  # Humanoid's observations are float64, and some of them never change
    ("ppo", "CartPole-v1", "tensorflow", {"memory": "lstm"}),
    ("td3", "Pendulum-v1", "tensorflow", {"net_arch": [64, 64], "learning_starts": 1500}),
    ("ppo", "Humanoid-v5", "torch", {"normalize_obs": True}),
    ("crossq", "Hopper-v5", "torch", {"learning_starts": 2000}),
]


def untrained() -> dict[str, Case]:
    cases = {}
    for algorithm, activation in zip(ALGORITHMS, cycle(ACTIVATIONS)):
        options = {"activation": activation, "layer_norm": algorithm in ("ppo", "naf", "sac")}
        cases[f"{algorithm} {activation}"] = Case(scrambled(algorithm, VECTOR, MOTORS, **options))
    for name, space in OBSERVATIONS.items():
        cases[f"sees {name}"] = Case(scrambled("td3", space, MOTORS, activation="tanh"))
    bounded = Dict({name: space for name, space in ACTIONS.items() if name != "unbounded"})
    for dtype in ("float32", "float64"):
        agent = scrambled("ppo", OBSERVATIONS["dict"], Dict(ACTIONS), dtype=dtype)
        cases[f"every action {dtype}"] = Case(agent)
    cases["binned"] = Case(scrambled("bdq", VECTOR, bounded, mask=29), masked=True)
    for memory in ("gru", "lstm"):
        agent = scrambled("vpg", OBSERVATIONS["dict"], ACTIONS["mixed"], mask=7, memory=memory)
        cases[memory] = Case(agent, masked=True)
    return cases


def trained() -> dict[str, Case]:
    cases = {}
    for algorithm, env, backend, options in TRAINED:
        agent = zoo.make(algorithm, env, backend, compile=False, eval_freq=0, **options)
        cases[f"{algorithm} {env}"] = Case(agent.learn(2048), observe=_met(env).__next__)
    return cases


def _met(name: str):
    env = gym.make(name)
    env.action_space.seed(0)
    env.reset(seed=0)
    while True:
        obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
        yield obs
        if terminated or truncated:
            env.reset()


if __name__ == "__main__":
    cases = trained() | untrained()
    with tempfile.TemporaryDirectory() as folder:
        found = gaps(cases, Path(folder))
    keep("exports", [{"policy": x} | {w: f"{found[x, w]:.1e}" for w in TITLES} for x in cases])
    lines = [f"| Format | Median gap, of {len(cases)} policies | Largest |", "|---|---|---|"]
    for way, title in TITLES.items():
        each = [found[name, way] for name in cases]
        lines.append(f"| {title} | {statistics.median(each):.1e} | {max(each):.1e} |")
    print(publish(Path("docs/export.md"), {"formats": "\n".join(lines)}))
