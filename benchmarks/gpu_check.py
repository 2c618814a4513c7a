"""Checks a GPU with whichever frameworks are installed: parity, exact resume and speed.

python -m benchmarks.gpu_check [--device cpu] [--algorithms NAME ...] [--minutes M]

The status is 0 only if every check ran and passed. Those not begun in time are listed as not run.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import zoo
from benchmarks import gpu_speed
from zoo.algorithms import registry
from zoo.algorithms.base import OnPolicy
from zoo.parity import functions, tasks, update
from zoo.parity.pair import Pair

Outcome = tuple[bool, str]
LAST_CHECK_SECONDS = 60  # no check begins with less than this left
ACTING_GAP = 1e-4  # float32 rounding, in outputs of about 1
ON_POLICY = {"n_envs": 2, "n_steps": 16}
OFF_POLICY = {"learning_starts": 16, "batch_size": 32, "buffer_size": 1000}


class Pixels(gym.Env[Any, Any]):
    """Say whether the picture's first pixel is bright."""

    observation_space = gym.spaces.Box(0, 255, (40, 40, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def _look(self) -> Any:
        self.picture = self.np_random.integers(0, 256, (40, 40, 3), np.uint8)
        return self.picture

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._look(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        right = action == (self.picture[0, 0, 0] > 127)
        return self._look(), float(right), not right, False, {}


class Resumed(NamedTuple):
    algorithm: str
    title: str
    env: Any
    options: dict[str, Any]


RESUMED = [
    Resumed("vpg", "with a GRU", "CartPole-v1", {"memory": "gru"}),
    Resumed("ppo", "with an LSTM", "Pendulum-v1", {"memory": "lstm", "batch_size": 16}),
    Resumed("ppo", "on images", Pixels, {"batch_size": 16, "n_epochs": 2}),
    Resumed("naf", "with parameter noise", "Pendulum-v1", {"exploration": "parameter"}),
    Resumed("td3", "on vectors", "Pendulum-v1", {}),
    Resumed("sac", "in mixed precision", "Pendulum-v1", {"precision": "mixed"}),
    Resumed("crossq", "on vectors", "Pendulum-v1", {}),
    Resumed("bdq", "on images, prioritised", Pixels, {"prioritized": True}),
]


def new_process() -> ProcessPoolExecutor:
    """No two frameworks share one."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def ask(process: ProcessPoolExecutor, function: Callable[..., Any], *arguments: Any) -> Any:
    return process.submit(function, *arguments).result()


def sees_gpu(backend: str) -> bool:
    with new_process() as process:
        return ask(process, registry.has_gpu, backend)


def parity(pair: Pair, name: str, dtype: str, device: str, compiled: bool) -> Outcome:
    """Each backend against the spec, and against the other if there are two."""
    task = tasks.short(name, device=device, compile=compiled)
    pair.open(name, task.algorithm(dtype), task.steps)
    results = [] if compiled else functions.check(pair, ["random"])
    results += update.check(pair, ["random"])
    if compiled and not all(pair.both("is_compiled").values()):
        return False, "a compiled step was dropped"
    failed = [f"{result.detail} ({result.where})" for result in results if not result.passed]
    return not failed, ", ".join(failed) or f"largest gap {max(x.gap for x in results):.1e}"


def short_run(case: Resumed, device: str) -> dict[str, Any]:
    short = ON_POLICY if issubclass(registry.algorithm(case.algorithm), OnPolicy) else OFF_POLICY
    options = short | case.options | {"device": device}
    return options | {"preset": "none", "compile": True, "total_steps": 128, "eval_freq": 0}


def resume(backend: str, case: Resumed, device: str) -> Outcome:
    whole = zoo.make(case.algorithm, case.env, backend, **short_run(case, device)).learn(64)
    with tempfile.TemporaryDirectory() as folder:
        whole.save(folder)
        resumed = zoo.load(folder, env=case.env).learn(64)
    ours, theirs = (agent.learner.export_state() for agent in (whole.learn(64), resumed))
    if not (whole.learner.compiled and resumed.learner.compiled):
        return False, "a compiled step was dropped"
    differing = [key for key in ours if not np.array_equal(ours[key], theirs[key])]
    return not differing, f"{differing[0]} differs" if differing else "bit for bit"


def acting(backend: str, case: Resumed, device: str) -> Outcome:
    """A compiled learner acts as the spec does, on each new observation and with new weights."""
    agent = zoo.make(case.algorithm, case.env, backend, **short_run(case, device))
    policy, space, gaps = agent._policy, case.env.observation_space, []
    space.seed(0)
    for _ in range(2):
        agent.learn(64)
        obs, _ = policy.from_user([space.sample() for _ in range(agent.options.n_envs)], None)
        wanted = policy.infer_with(policy.current(policy.names), obs)
        gaps += [np.abs(x - wanted[key]).max() for key, x in agent.learner.infer(obs).items()]
    return agent.learner.compiled and max(gaps) < ACTING_GAP, f"largest gap {max(gaps):.1e}"


def speed(backends: list[str], device: str) -> Outcome:
    places = [(backend, device) for backend in backends] + gpu_speed.peers(device)
    found = gpu_speed.rates(["td3-wide"], places)
    return True, ", ".join(f"{x['library']} {x['rate']:,}" for x in found)


def checks(pair: Pair, names: list[str], device: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    for name in names:
        for dtype in ("float64", "float32"):
            yield f"parity, {name}, {dtype}", partial(parity, pair, name, dtype, device, False)
    for name in names:
        yield f"parity, {name}, compiled", partial(parity, pair, name, "float64", device, True)
    for backend in pair.remotes:
        with new_process() as process:
            for case in (case for case in RESUMED if case.algorithm in names):
                # Only a policy for images acts in the backend. Small ones act in NumPy.
                for check in (resume, acting) if case.env is Pixels else (resume,):
                    outcome = partial(ask, process, check, backend, case, device)
                    yield f"{check.__name__}, {case.algorithm} {case.title}, {backend}", outcome
    yield "TD3's steps a second", partial(speed, list(pair.remotes), device)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--algorithms", nargs="+", default=list(registry.ALGORITHMS))
    parser.add_argument("--minutes", type=float, default=8.0)
    given = parser.parse_args()
    start = time.monotonic()
    backends = [backend for backend in registry.BACKENDS if registry.installed(backend)]
    if given.device == "cuda":
        backends = [backend for backend in backends if sees_gpu(backend)]
    if not backends:
        sys.exit(f"No installed framework can use the device {given.device}. See docs/gpu.md.")
    print(f"Checking {' and '.join(backends)} on {given.device}.")
    verdicts = []
    with Pair(backends=backends) as pair:
        for title, check in checks(pair, given.algorithms, given.device):
            verdict, note = "NOT RUN", "there was no time left"
            if time.monotonic() - start < 60 * given.minutes - LAST_CHECK_SECONDS:
                try:
                    passed, note = check()
                except Exception as error:  # the other checks are still worth having
                    passed, note = False, f"{type(error).__name__}: {error}"
                verdict = "ok" if passed else "FAILED"
            verdicts.append(verdict)
            print(f"{time.monotonic() - start:4.0f} s  {verdict:8}{title}: {note}", flush=True)
    return set(verdicts) == {"ok"}


if __name__ == "__main__":
    sys.exit(not main())
