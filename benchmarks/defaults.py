"""How PPO's defaults were chosen, and how they compare with Stable-Baselines3's.

python -m benchmarks.defaults                    write the tables of docs/defaults.md
python -m benchmarks.defaults --train [WORD...]  first train the missing runs with these words

Each result is saved as it arrives, so a stopped benchmark continues.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import zoo
from benchmarks.publishing import keep, kept, publish
from zoo.settings.presets import DEFAULT_STEPS
from zoo.system import tables
from zoo.system.machine import cores

K, EPISODES, LONGEST = 1000, 20, 2000
CHOOSING = {
    "InvertedDoublePendulum-v5": 300 * K,
    "InvertedPendulum-v5": 100 * K,
    "Reacher-v5": 100 * K,
    "Swimmer-v5": 100 * K,
    "LunarLanderContinuous-v3": 200 * K,
    "MountainCarContinuous-v0": 100 * K,
    "MountainCar-v0": 200 * K,
    "FrozenLake8x8-v1": 100 * K,
}
HELD_OUT = dict.fromkeys(
    ["BipedalWalker-v3", "Pusher-v5", "Ant-v5", "CliffWalkingSlippery-v1"], DEFAULT_STEPS
)
WORST_CASE = "InvertedDoublePendulum-v5"
OURS, PEER = "parity-zoo", "Stable-Baselines3"


class Candidate(NamedTuple):
    """Each pair is for discrete actions, then for continuous ones."""

    lr_schedule: str
    learning_rate: tuple[float, float]
    grad_clip: str
    gae_lambda: float
    ent_coef: tuple[float, float]

    def options(self, task: str) -> dict[str, Any]:
        kind = is_continuous(task)
        return {k: x[kind] if isinstance(x, tuple) else x for k, x in self._asdict().items()}


CANDIDATES = {
    "A": Candidate("constant", (1e-3, 4e-4), "global", 0.95, (0, 0)),
    "B": Candidate("linear", (1e-3, 4e-4), "network", 0.95, (0, 0)),
    "C": Candidate("linear", (2e-3, 8e-4), "network", 0.95, (0, 0)),
    "D": Candidate("linear", (2e-3, 8e-4), "network", 0.9, (0, 0)),
    "E": Candidate("linear", (2e-3, 8e-4), "network", 0.95, (0.01, 0)),
    "F": Candidate("linear", (1e-3, 8e-4), "network", 0.95, (0.01, 0)),
}


@cache
def is_continuous(task: str) -> bool:
    return isinstance(gym.make(task).action_space, gym.spaces.Box)


def first_alike(arm: str, task: str) -> str:
    """Candidates that give a task the same options share their runs."""
    if arm not in CANDIDATES:
        return arm
    options = CANDIDATES[arm].options(task)
    return next(name for name, x in CANDIDATES.items() if x.options(task) == options)


class Run(NamedTuple):
    arm: str
    task: str
    steps: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.arm}:{self.task}:{self.seed}"


def all_runs() -> list[Run]:
    choosing = [
        Run(arm, task, steps, seed)
        for seed in range(100, 104)
        for task, steps in CHOOSING.items()
        for arm in CANDIDATES
        if first_alike(arm, task) == arm
    ]
    held_out = [
        Run(arm, *x, seed) for seed in range(4) for x in HELD_OUT.items() for arm in (OURS, PEER)
    ]
    worst_case = [Run(OURS, WORST_CASE, CHOOSING[WORST_CASE], seed) for seed in range(8)]
    return choosing + held_out + worst_case


def mean_return(task: str, act: Callable[[Any], Any]) -> float:
    """Every policy plays the same episodes, in the same loop."""
    env, total = gym.make(task), 0.0
    for episode in range(EPISODES):
        obs, _ = env.reset(seed=10_000 + episode)
        for _ in range(LONGEST):
            obs, reward, terminated, truncated, _ = env.step(act(obs))
            total += float(reward)
            if terminated or truncated:
                break
    return total / EPISODES


def score(run: Run) -> float:
    if run.arm == PEER:
        import stable_baselines3
        import torch

        torch.set_num_threads(1)
        model = stable_baselines3.PPO("MlpPolicy", run.task, seed=run.seed, device="cpu")
        model.learn(run.steps)
        # A discrete action comes as an array with no dimensions; [()] makes it a number.
        return mean_return(run.task, lambda obs: model.predict(obs, deterministic=True)[0][()])
    options = CANDIDATES[run.arm].options(run.task) if run.arm in CANDIDATES else {}
    options |= {"eval_freq": 0, "threads": 1, "vec_env": "sync", "compile": True}
    with zoo.make("ppo", run.task, "torch", seed=run.seed, **options) as agent:
        agent.learn(run.steps)
        return mean_return(run.task, lambda obs: agent.predict(obs, deterministic=True))


def train(words: list[str]) -> None:
    known = kept("defaults")
    done = {Run(x["arm"], x["task"], int(x["steps"]), int(x["seed"])) for x in known}
    missing = [
        x for x in all_runs() if x not in done and any(word in x.name for word in words or [""])
    ]
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        for run, result in zip(missing, pool.map(score, missing), strict=True):
            print(f"{run.name} {result:.2f}", flush=True)
            keep("defaults", known := [*known, run._asdict() | {"score": round(result, 2)}])


def scores(arm: str, task: str) -> list[float]:
    arm = first_alike(arm, task)
    found = [float(x["score"]) for x in kept("defaults") if (x["arm"], x["task"]) == (arm, task)]
    if len(found) != sum((run.arm, run.task) == (arm, task) for run in all_runs()):
        raise SystemExit(f"Runs of {arm} on {task} are missing. Train them with --train.")
    return found


def lower_quartile(arm: str, task: str) -> float:
    return float(np.percentile(scores(arm, task), 25))


@cache
def random_and_solved(task: str) -> tuple[float, float]:
    actions, solved = gym.make(task).action_space, gym.spec(task).reward_threshold
    actions.seed(0)
    assert solved is not None
    return mean_return(task, lambda _: actions.sample()), solved


def scaled_score(arm: str, task: str) -> float:
    """How far the lower quartile is from random play to Gymnasium's threshold, from 0 to 1."""
    return float(np.interp(lower_quartile(arm, task), random_and_solved(task), (0, 1)))


def candidates_table() -> str:
    lines = [
        [arm, *(" / ".join(map(str, x)) if isinstance(x, tuple) else x for x in candidate)]
        for arm, candidate in CANDIDATES.items()
    ]
    return tables.markdown(["", *(f"`{name}`" for name in Candidate._fields)], lines)


def choosing_table() -> str:
    lines = [
        [task, f"{steps // K}k", *(tables.number(lower_quartile(arm, task)) for arm in CANDIDATES)]
        for task, steps in CHOOSING.items()
    ]
    shares = [np.mean([scaled_score(arm, task) for task in CHOOSING]) for arm in CANDIDATES]
    lines.append(["Mean scaled score", "", *(f"{x:.1%}" for x in shares)])
    return tables.markdown(["", "Steps", *CANDIDATES], lines)


def summary(arm: str, task: str) -> list[str]:
    figures = np.median(scores(arm, task)), lower_quartile(arm, task), min(scores(arm, task))
    return [tables.number(float(x)) for x in figures]


def held_out_table() -> str:
    lines = []
    for task, steps in HELD_OUT.items():
        ahead = lower_quartile(OURS, task) > lower_quartile(PEER, task)
        cells = [" / ".join(summary(arm, task)) for arm in (OURS, PEER)]
        lines.append([task, f"{steps // K}k", *cells, "ahead" if ahead else "**missed**"])
    return tables.markdown(["", "Steps", OURS, PEER, "Aim"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="WORD")
    if (words := parser.parse_args().train) is not None:
        train(words)
    worst_case = [[WORST_CASE, *summary(OURS, WORST_CASE)]]
    filled = {
        "candidates": candidates_table(),
        "choosing": choosing_table(),
        "held-out": held_out_table(),
        "worst-case": tables.markdown(["", "Median", "Lower quartile", "Worst"], worst_case),
    }
    print(publish(Path("docs/defaults.md"), filled))


if __name__ == "__main__":
    main()
