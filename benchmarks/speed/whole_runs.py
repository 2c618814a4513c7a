"""Whole commands against the clock: `zoo train` of each preset, and `zoo sweep`.

Ours evaluate, log and save. The peer has the same sizes and update counts, and does none of that.
As a script, this is the peer: python -m benchmarks.speed.whole_runs WORKLOAD STEPS THREADS SEED
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from benchmarks.speed.workloads import Workload

SWEEP, SWEEP_SEEDS = ("ppo", "CartPole-v1"), 4
LONG_RUN_SECONDS = 120  # compiling is a smaller part of such a run than the machine's drift
COSTS = ["n_envs", "net_arch", "gamma", "learning_rate", "n_steps", "batch_size", "n_epochs"]
COSTS += ["gae_lambda", "train_freq", "gradient_steps", "learning_starts", "buffer_size", "tau"]
COSTS += ["target_update_interval", "exploration_fraction", "target_kl", "policy_delay"]


def seconds(*arguments: str, cache: str | None = None) -> float:
    """Of a Python process, from its start to its end."""
    places = dict.fromkeys(["ZOO_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"] if cache else [], cache)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *arguments], env=os.environ | places, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - start


def ours(*arguments: str) -> dict[str, float]:
    """Time a command with an empty cache, and a short one again with the cache that it filled."""
    from zoo.algorithms.registry import BACKENDS

    taken, flag = {}, "--backends" if arguments[0] == "sweep" else "--backend"
    for backend in BACKENDS:
        with tempfile.TemporaryDirectory() as folder:
            for state in ("cold", "warm"):
                command = *arguments, flag, backend, "--out", f"{folder}/{state}"
                taken[f"{backend} {state}"] = seconds("zoo", *command, cache=f"{folder}/cache")
                if taken[f"{backend} cold"] > LONG_RUN_SECONDS:
                    break
    return taken


def peer(algorithm: str, env: str, seeds: int) -> float:
    """Several seeds run as a sweep's do: one on each core, with one thread each."""
    import zoo
    from zoo.system.machine import cores

    agent = zoo.make(algorithm, env)
    options = agent.options.model_dump()
    settings = {name: options[name] for name in COSTS if name in options}
    settings["net_arch"] += options.get("advantage_arch", ())  # DQN has no streams
    threads = cores() if seeds == 1 and max(settings["net_arch"]) > 128 else 1
    run = json.dumps(asdict(Workload(algorithm, env, settings))), agent.steps_left, threads
    start = time.perf_counter()
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda seed: seconds(__name__, *map(str, (*run, seed))), range(seeds)))
    return time.perf_counter() - start


def presets_with_a_peer() -> list[tuple[str, str]]:
    """Stable-Baselines3's DQN cannot take the continuous actions that Branching DQN can.

    Its CNN cannot take MinAtar's small grid. Pong would take it hours.
    """
    from zoo.settings.presets import presets

    continuous = {env for algorithm in ("td3", "naf", "sac") for env in presets()[algorithm]}
    every = [
        (algorithm, env)
        for algorithm, envs in presets().items()
        for env, options in envs.items()
        if "atari_size" not in options and not env.startswith("MinAtar/")
    ]
    return [(name, env) for name, env in every if name != "bdq" or env not in continuous]


def preset(algorithm: str, env: str) -> dict[str, Any]:
    return ours("train", algorithm, env) | {"sb3": peer(algorithm, env, 1)}


def sweep() -> dict[str, Any]:
    return ours("sweep", *SWEEP, "--seeds", str(SWEEP_SEEDS)) | {"sb3": peer(*SWEEP, SWEEP_SEEDS)}


if __name__ == "__main__":
    import torch

    from benchmarks.speed.libraries import peer_model

    steps, threads, seed = map(int, sys.argv[2:])
    torch.set_num_threads(threads)
    peer_model("stable_baselines3", Workload(**json.loads(sys.argv[1])), seed).learn(steps)
