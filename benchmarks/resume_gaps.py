"""How far a resumed, moved or exported agent is from the original, at default network sizes.

    python -m benchmarks.resume_gaps

Each run is saved in mid-episode. A new process then takes it 256 steps further, in the same
framework or the other, and so does the original. `gap` is the largest difference in any weight,
normaliser or Adam moment; `onnx_gap`, that between the exported policy and `predict`.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.envs import supply
from zoo.seam import Arrays
from zoo.system import tables
from zoo.system.remote import Remote

FURTHER = 256
PONG = "ale_py:ALE/Pong-v5"
REPLAY = {"buffer_size": 2000}
# Algorithm, environment, the step to save at, options. An update falls in the steps that follow.
MOVED: list[tuple[str, str, int, dict[str, Any]]] = [
    ("vpg", "CartPole-v1", 2000, {}),
    ("ppo", "CartPole-v1", 2000, {}),
    ("ppo", "HalfCheetah-v5", 2000, {"n_envs": 8, "n_steps": 128}),
    ("naf", "Pendulum-v1", 1110, REPLAY | {"learning_starts": 1000}),
    ("td3", "Pendulum-v1", 1110, REPLAY | {"learning_starts": 1000}),
    ("bdq", "CartPole-v1", 1110, REPLAY | {"learning_starts": 1000}),
]
STAYED: list[tuple[str, str, int, dict[str, Any]]] = [
    ("td3", "HalfCheetah-v5", 1110, REPLAY | {"learning_starts": 1000}),
    ("ppo", "Hopper-v5", 2000, {"n_envs": 8, "n_steps": 128}),
    ("ppo", PONG, 200, {"n_envs": 2, "n_steps": 64, "n_epochs": 1}),
    ("bdq", PONG, 200, REPLAY | {"learning_starts": 150, "train_freq": 32}),
]


class Framework:
    """Lives in a process of its own, so nothing but the files can carry a run over."""

    def __init__(self, backend: str) -> None:
        self.backend = backend

    def start(self, run: Path, algorithm: str, env: str, steps: int, options: Any) -> Any:
        agent = zoo.make(algorithm, env, self.backend, compile=False, eval_freq=0, **options)
        agent.learn(steps).save(run)
        return _further(agent), _onnx_gap(agent, run / "policy.onnx")

    def resume(self, run: Path) -> Arrays:
        return _further(zoo.load(run, self.backend, compile=False))


def _further(agent: zoo.Agent) -> Arrays:
    before = agent.weights()
    after = agent.learn(FURTHER).weights()
    if all((x == after[name]).all() for name, x in before.items() if name.endswith(".bias")):
        raise RuntimeError(f"{agent} made no update, so agreement would prove nothing")
    return after | agent.learner.export_state() | {"episodes": agent.episodes}


def _onnx_gap(agent: zoo.Agent, path: Path) -> float:
    """On the observations that the agent meets."""
    seen: list[Any] = []
    pool = supply.evaluation_pool(agent._run.envs.source(), agent._policy.checker, True, False)
    env = pool.envs[0].env
    obs, _ = env.reset(seed=0)
    while len(seen) < 100:
        seen.append(obs)
        obs, _, terminated, truncated, _ = env.step(agent.predict(obs))
        if terminated or truncated:
            obs, _ = env.reset()
    agent.export(path)
    (actions,) = onnxruntime.InferenceSession(path).run(None, {"obs": np.stack(seen)})
    return float(np.abs(actions - agent.predict(np.stack(seen))).max())


def rows(folder: Path) -> Iterator[dict[str, Any]]:
    first, second = (
        {name: Remote(name, Framework, name) for name in registry.BACKENDS} for _ in range(2)
    )
    for dtype, cases in (("float64", MOVED), ("float32", STAYED)):
        for algorithm, env, steps, options in cases:
            for backend, other in zip(registry.BACKENDS, registry.BACKENDS[::-1], strict=True):
                run, to = Path(tempfile.mkdtemp(dir=folder)), other if cases is MOVED else backend
                given = options | {"dtype": dtype, "threads": 1}
                kept, onnx_gap = first[backend].call("start", run, algorithm, env, steps, given)
                resumed = second[to].call("resume", run)
                gaps = {k: np.abs(x - resumed[k]).max(initial=0) for k, x in kept.items()}
                yield {
                    "algorithm": algorithm,
                    "env": env,
                    "dtype": dtype,
                    "from": backend,
                    "to": to,
                    "episodes_gap": f"{gaps.pop('episodes'):.2g}",
                    "gap": f"{max(gaps.values()):.2g}",
                    "onnx_gap": f"{onnx_gap:.1e}",
                }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        found = list(rows(Path(folder)))
    keep("resume_gaps", found)
    lines = [
        [a["algorithm"], a["env"].removeprefix("ale_py:"), a["dtype"]]
        + ["the same" if a["from"] == a["to"] else "the other", a["gap"], b["gap"]]
        for a, b in zip(found[::2], found[1::2], strict=True)
    ]
    header = ["", "Environment", "dtype", "Resumed in", "From PyTorch", "From TensorFlow"]
    print(publish(Path("docs/runs.md"), {"gaps": tables.markdown(header, lines)}))
    largest = max(float(row["onnx_gap"]) for row in found)
    text = f"Over {len(found)} briefly trained policies, the largest gap was {largest:.1e}."
    print(publish(Path("docs/export.md"), {"gap": text}))


if __name__ == "__main__":
    main()
