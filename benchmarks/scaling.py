"""What stays flat as runs grow, for docs/speed.md. It needs an idle machine.

python -m benchmarks.scaling [replay] [memory] [together] [naf]
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import zoo
from benchmarks.publishing import keep, publish
from benchmarks.speed.workloads import TD3
from zoo.algorithms import registry
from zoo.replay.buffer import Replay
from zoo.settings.options import OffPolicyOptions
from zoo.system import tables
from zoo.system.machine import cores, one_numpy_thread
from zoo.system.remote import Remote

Rows = list[dict[str, Any]]
FLOAT = np.dtype(np.float32)


def resident_mib() -> float:
    return psutil.Process().memory_info().rss / 2**20


def microseconds(calls: list[Callable[[], Any]], repeats: int) -> list[int]:
    """Each call's median. They take turns, so that a slow spell of the machine falls on all."""
    times = np.empty((repeats, len(calls)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[index]()
        times[repeat, index] = time.perf_counter() - start
    return [round(x * 1e6) for x in np.median(times, axis=0)]


def full_replay(size: int, obs: np.ndarray, **options: Any) -> Callable[[], None]:
    """Returns all that replay does in a step: add, draw a batch, gather it, write priorities."""
    settings, rng = OffPolicyOptions(buffer_size=size, **options), np.random.default_rng(0)
    replay = Replay(settings, {"0": (obs.shape, obs.dtype)}, {"continuous": ((6,), FLOAT)})
    many = np.broadcast_to(obs, (1000, *obs.shape))
    steps = {"continuous": np.zeros((1000, 6)), "reward": np.zeros(1000)}
    shard = {"obs.0": many, "terminated": np.zeros(1000, bool)} | steps
    state = replay.state() | {"count": size, "priorities": {"largest": 1, "leaves": np.ones(size)}}
    replay.restore(state, iter([shard] * (size // 1000)))
    one, no = {"0": obs[None]}, np.zeros(1, bool)

    def step() -> None:
        replay.add(one, {"continuous": np.zeros((1, 6))}, np.zeros(1), no, no, one)
        rows, _ = replay.draw((1, settings.batch_size), 0.5, rng)
        replay.transitions(rows)
        replay.reprioritize(rows, rng.random(len(rows)))

    return step


def replay() -> Rows:
    rows = []
    for name, obs, usual, options in (
        ("17 float64 values", np.ones(17), 1_000_000, {}),
        (
            "17 float64 values, prioritised, 3-step returns",
            np.ones(17),
            1_000_000,
            {"prioritized": True, "n_steps": 3},
        ),
        ("84 x 84 pixels, batch 32", np.ones((84, 84), np.uint8), 100_000, {"batch_size": 32}),
    ):
        small, before = full_replay(usual, obs, **options), resident_mib()
        large = full_replay(10 * usual, obs, **options)
        each = (resident_mib() - before) * 2**20 / (10 * usual)
        times = microseconds([small, large], 3000)
        rows.append(
            {"Observation": name, "Bytes per observation": obs.nbytes, "Buffer size": usual}
            | {
                "Bytes per transition": round(each),
                "µs per step": times[0],
                "µs with a 10x buffer": times[1],
            }
        )
        del small, large
    return rows


class Job:
    """In a process of its own."""

    def __init__(self, backend: str, algorithm: str, env: str, options: dict[str, Any]) -> None:
        self.agent = zoo.make(algorithm, env, backend, eval_freq=0, **options)

    def learn(self, steps: int) -> tuple[float, float]:
        """Steps a second, and memory afterwards."""
        start = time.perf_counter()
        self.agent.learn(steps)
        return steps / (time.perf_counter() - start), resident_mib()

    def update_and_products(self) -> list[int]:
        """NAF's products: each layer forward, in the target too, and twice backward."""
        learner, calls = self.agent.learner, []
        update = learner.update
        learner.update = lambda *given: calls.append(given) or update(*given)  # type: ignore[method-assign]
        self.agent.learn(self.agent.options.learning_starts + 10)  # type: ignore[attr-defined]
        size = calls[-1][0]["reward"].size
        layers = [
            w for name, w in self.agent.weights().items() if w.ndim == 2 and name[:3] == "mlp"
        ]
        operands = [
            (np.ones((size, len(w)), FLOAT), w, np.ones((size, len(w.T)), FLOAT)) for w in layers
        ]

        def products() -> Any:
            return [(x @ w, x @ w, x.T @ g, g @ w.T) for x, w, g in operands]

        with one_numpy_thread():
            return microseconds([lambda: update(*calls[-1]), products], 1000)


def all_at_once(jobs: list[Remote], steps: int) -> list[tuple[float, float]]:
    for job in jobs:
        job.send("learn", steps)
    return [job.receive() for job in jobs]


def memory() -> Rows:
    options = {"total_steps": 1_100_000, "buffer_size": 100_000, "n_envs": 8, "train_freq": 8}
    options |= {"gradient_steps": 1, "prioritized": True}
    jobs = [Remote(name, Job, name, "bdq", "CartPole-v1", options) for name in registry.BACKENDS]
    rows: Rows = [{"Backend": name} for name in registry.BACKENDS]
    for done, steps in ((100, 100_000), (600, 500_000), (1100, 500_000)):
        for row, (_, mib) in zip(rows, all_at_once(jobs, steps), strict=True):
            row[f"MiB at {done:,}k steps"] = round(mib, 1)
    return rows


def together() -> Rows:
    rows = []
    for backend in registry.BACKENDS:
        for algorithm, env, steps, options in (
            ("ppo", "CartPole-v1", 10_240, {}),
            ("td3", "HalfCheetah-v5", 150, TD3 | {"buffer_size": 10_000}),
        ):
            given = backend, algorithm, env, options | {"total_steps": 1_000_000}
            jobs = [Remote(backend, Job, *given) for _ in range(cores())]
            all_at_once(jobs, steps)
            speeds = [
                [sum(speed for speed, _ in all_at_once(some, steps)) for some in (jobs[:1], jobs)]
                for _ in range(3)
            ]
            alone, shared = (round(statistics.median(x)) for x in zip(*speeds, strict=True))
            rows.append({"Run": f"{algorithm} {env}", "Backend": backend, "Steps/s alone": alone})
            rows[-1]["Total with one run per core"] = shared
    return rows


def naf() -> Rows:
    rows = []
    for backend in registry.BACKENDS:
        options = {"total_steps": 1_000_000, "buffer_size": 10_000}
        job = Remote(backend, Job, backend, "naf", "HalfCheetah-v5", options)
        update, products = job.call("update_and_products")
        rows.append(
            {"Backend": backend, "Update, µs": update, "Multiplications only, µs": products}
        )
        rows[-1]["Ratio"] = round(update / products, 1)
    return rows


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in (replay, memory, together, naf)}
    for name in names or parts:
        keep(f"scaling_{name}", rows := parts[name]())
        cells = [[x if isinstance(x, str) else f"{x:,}" for x in row.values()] for row in rows]
        print(publish(Path("docs/speed.md"), {name: tables.markdown(list(rows[0]), cells)}))


if __name__ == "__main__":
    main(sys.argv[1:])
