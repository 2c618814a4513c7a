"""One measurement in this process: python -m benchmarks.speed.measure LIBRARY WORKLOAD THREADS

Prints JSON. WORKLOAD is a `Workload` as JSON; one with no warm-up is run once, to its end.
THREADS 0 is the library's default.
"""

import json
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from benchmarks.speed.workloads import STEADY_RUN, Workload

SECONDS = 3.0
Learn = Callable[[int], Any]


def make_env(env_id: str) -> Any:
    """Atari gets the preprocessing that ours does."""
    import gymnasium as gym

    if not env_id.startswith("ALE/"):
        return gym.make(env_id)
    env = gym.make(f"ale_py:{env_id}", frameskip=1, obs_type="grayscale")
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)


def peer(library: str, workload: Workload, threads: int) -> Learn:
    sys.modules["tensorflow"] = None  # type: ignore[assignment]  # its logger would import it
    if library == "sbx" and threads:  # JAX sizes its pool by the cores that it may use
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    import importlib

    import numpy as np
    import torch
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import DummyVecEnv

    if threads:
        torch.set_num_threads(threads)
    settings = dict(workload.settings)
    env = DummyVecEnv([lambda: Monitor(make_env(workload.env))] * settings.pop("n_envs"))
    if "net_arch" in settings:
        settings["policy_kwargs"] = {"net_arch": list(settings.pop("net_arch"))}
    name = {"vpg": "A2C", "bdq": "DQN"}.get(workload.algorithm, workload.algorithm.upper())
    if name == "A2C":
        settings["use_rms_prop"] = False
    if name == "TD3":
        size = env.action_space.shape
        settings["action_noise"] = NormalActionNoise(np.zeros(size), np.full(size, 0.1))
    package = importlib.import_module("sbx" if library == "sbx" else "stable_baselines3")
    policy = "CnnPolicy" if workload.env.startswith("ALE/") else "MlpPolicy"
    model = getattr(package, name)(policy, env, seed=0, **settings)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def environment_alone(workload: Workload) -> Learn:
    from zoo.envs.source import Source
    from zoo.options import Options

    atari = workload.env.startswith("ALE/")
    env = Source(workload.env, Options(atari=atari, frame_stack=4 if atari else 1)).take()
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]

    def play(steps: int) -> None:
        for step in range(steps):
            if any(env.step(actions[step % 1000])[2:4]):
                env.reset()

    return play


def steady_speed(learn: Learn, workload: Workload) -> dict[str, float]:
    learn(workload.warm_up)
    ready, start, steps = time.time(), time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        learn(workload.chunk)
        steps += workload.chunk
    return {"steps_per_second": steps / (time.perf_counter() - start), "ready": ready}


def where_time_goes(agent: Any, steps: int) -> dict[str, float]:
    """Shares of a further, instrumented stretch. The rest is acting and bookkeeping."""
    spent: Counter[str] = Counter()

    def timed(owner: Any, method: str, part: str) -> None:
        call = getattr(owner, method)

        def wrapper(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments)
            spent[part] += time.perf_counter() - start  # type: ignore[assignment]
            return result

        setattr(owner, method, wrapper)

    loop = agent._run.loop
    timed(loop.collector, "step", "environment")
    timed(agent.learner, "update", "update")
    if hasattr(loop, "replay"):
        for method in ("add", "draw", "transitions", "reprioritize"):
            timed(loop.replay, method, "replay")
    start = time.perf_counter()
    agent.learn(steps)
    total = time.perf_counter() - start
    shares = {part: spent[part] / total for part in ("environment", "replay", "update")}
    return shares | {"acting": 1 - sum(shares.values())}


def ours(backend: str, workload: Workload, threads: int) -> dict[str, Any]:
    import zoo

    options = workload.settings | workload.ours | {"threads": threads or None, "eval_freq": 0}
    agent = zoo.make(workload.algorithm, workload.env, backend, total_steps=STEADY_RUN, **options)
    result: dict[str, Any] = steady_speed(agent.learn, workload)
    result["shares"] = where_time_goes(agent, int(result["steps_per_second"] / 2))
    return result | {"threads": agent.options.threads, "compiled": agent.options.compile}


def whole_preset(library: str, workload: Workload, threads: int) -> None:
    """Ours is `zoo train`, with its evaluations, logs and checkpoints; the peer has none."""
    if library == "sb3":
        peer(library, workload, threads)(workload.chunk)
        return
    from zoo.cli import main as command

    with tempfile.TemporaryDirectory() as out:
        if command(["train", workload.algorithm, workload.env, "--backend", library, "--out", out]):
            sys.exit(1)


def main(library: str, workload: Workload, threads: int) -> None:
    result: dict[str, Any] = {}
    if not workload.warm_up:
        whole_preset(library, workload, threads)
    elif library == "environment":
        result = steady_speed(environment_alone(workload), workload)
    elif library in ("sb3", "sbx"):
        result = steady_speed(peer(library, workload, threads), workload)
    else:
        result = ours(library, workload, threads)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"threads": threads} | result | {"peak_mib": peak}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])), int(sys.argv[3]))
