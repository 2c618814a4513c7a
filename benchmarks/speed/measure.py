"""One measurement in this process: python -m benchmarks.speed.measure LIBRARY WORKLOAD THREADS

WORKLOAD is a `Workload` as JSON, and THREADS 0 is the library's default. It answers with a line of
JSON once it is warm, and to each order: a turn's number, or "finish". A workload with no warm-up
is run to its end instead.
"""

import json
import math
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from benchmarks.speed.workloads import STEADY_RUN, Workload

TURN_SECONDS = 0.4
CORES = sorted(os.sched_getaffinity(0))
Learn = Callable[[int], Any]
Say = Callable[[dict[str, Any]], None]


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
        os.sched_setaffinity(0, CORES[:threads])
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
    from zoo.settings.options import Options

    atari = workload.env.startswith("ALE/")
    env = Source(workload.env, Options(atari=atari, frame_stack=4 if atari else 1)).take()
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]

    def play(steps: int) -> None:
        for step in range(steps):
            if any(env.step(actions[step % 1000])[2:4]):
                env.reset()

    return play


def take_turns(learn: Learn, workload: Workload, threads: int, say: Say) -> float:
    """Steps a second. Cores differ too, so each turn puts every one-thread library on the same."""
    steps, seconds = 0, 0.0
    say({})
    while (order := input()) != "finish":
        for thread in os.listdir("/proc/self/task") if threads == 1 else ():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), {CORES[int(order) % len(CORES)]})
        start = time.perf_counter()
        while time.perf_counter() - start < TURN_SECONDS:
            learn(workload.chunk)
            steps += workload.chunk
        seconds += time.perf_counter() - start
        say({})
    return steps / seconds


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

    loop = agent._run.ready()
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


def ours(backend: str, workload: Workload, say: Say) -> dict[str, Any]:
    import zoo

    options = workload.settings | workload.ours | {"total_steps": STEADY_RUN, "eval_freq": 0}
    agent = zoo.make(workload.algorithm, workload.env, backend, **options).learn(workload.warm_up)
    speed = take_turns(agent.learn, workload, agent.options.threads or 1, say)
    shares = where_time_goes(agent, math.ceil(speed / 2 / workload.chunk) * workload.chunk)
    settled = {"threads": agent.options.threads, "compiled": agent.options.compile}
    return settled | {"steps_per_second": speed, "shares": shares}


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
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer

    def say(answer: dict[str, Any]) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    result: dict[str, Any] = {"threads": threads}
    if not workload.warm_up:
        whole_preset(library, workload, threads)
    elif library in ("torch", "tensorflow"):
        result = ours(library, workload, say)
    else:
        alone = library == "environment"
        learn = environment_alone(workload) if alone else peer(library, workload, threads)
        learn(workload.warm_up)
        result["steps_per_second"] = take_turns(learn, workload, threads, say)
    say(result | {"peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024})
    os._exit(0)  # or the next library's turn would share the machine with this one's shutdown


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])), int(sys.argv[3]))
