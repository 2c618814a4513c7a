"""How many entries of RL Zoo's settings files load, and whether they give its counts of updates.

    python -m benchmarks.rl_zoo [FOLDER]

FOLDER holds ppo.yml and the rest; by default it is the installed rl_zoo3's. Each entry for one of
Gymnasium's own tasks is given to `zoo.make`, and so are "default" and "atari". The rollout size,
updates and gradient steps are compared with those of Stable-Baselines3's own `learn`, run with
its stepping and training replaced by counters. Off-policy, it counts to 20,011 steps past the
warm-up, since the whole length would be millions of turns.
"""

import argparse
import importlib.util
import sys
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import sb3_contrib
import stable_baselines3 as sb3
import yaml
from stable_baselines3.common.env_util import make_vec_env

import zoo
from zoo.settings.sb3.rl_zoo import FILES
from zoo.settings.sb3.translation import LackingError
from zoo.training import run_length

COUNTING = ("n_steps", "n_epochs", "batch_size", "train_freq", "gradient_steps", "learning_starts")
PAST_WARM_UP = 20_011  # a prime, so that the run ends inside a rollout


def task(key: str, file: str) -> str | None:
    """The id to load the entry on. MuJoCo's tasks before v4 can no longer be made."""
    if key in ("default", "atari"):
        simple = "CartPole-v1" if file == "dqn" else "Pendulum-v1"
        return "PongNoFrameskip-v4" if key == "atari" else simple
    own = [
        spec
        for spec in gym.registry.values()
        if spec.name == key.rpartition("-v")[0]
        and str(spec.entry_point).startswith("gymnasium.envs")
    ]
    return key if key in [spec.id for spec in own] else own[-1].id if own else None


def their_counts(file: str, entry: dict[str, Any]) -> tuple[int, tuple[int, int, int]]:
    """The length that was counted; then steps between updates, updates, and gradient steps."""
    kind = sb3_contrib.CrossQ if file == "crossq" else getattr(sb3, file.upper())
    on_policy, n_envs = file in ("ppo", "a2c"), entry.get("n_envs", 1)
    arguments = {key: entry[key] for key in COUNTING if key in entry}
    arguments |= {} if on_policy else {"buffer_size": n_envs}
    env = make_vec_env(task("default", file), n_envs)
    model = kind("MlpPolicy", env, policy_kwargs={"net_arch": [1]}, device="cpu", **arguments)
    rollout = n_envs * (model.n_steps if on_policy else model.train_freq.frequency)
    collected, updates = SimpleNamespace(continue_training=True, episode_timesteps=rollout), []

    def collect(*_: Any, **__: Any) -> Any:
        model.num_timesteps += rollout
        return collected

    def train(gradient_steps: int = 1, **_: Any) -> None:
        minibatches = len(range(0, rollout, model.batch_size)) if file == "ppo" else 1
        updates.append(gradient_steps * getattr(model, "n_epochs", 1) * minibatches)

    model.collect_rollouts, model.train = collect, train
    length = int(entry["n_timesteps"])
    length = length if on_policy else min(length, model.learning_starts + PAST_WARM_UP)
    model.learn(length, log_interval=None)
    return length, (rollout, len(updates), sum(updates))


def outcome(path: Path, key: str, entry: dict[str, Any], env: str) -> tuple[str, str]:
    try:
        agent = zoo.make(FILES[path.stem], env, config=f"{path}#{key}")
    except LackingError as error:
        return "refused", ", ".join(error.names)
    except zoo.ZooError as error:
        return "failed", str(error)
    with agent:
        length, theirs = their_counts(path.stem, entry)
        algorithm = agent._run.policy.algorithm
        rollout, updates = algorithm.update_times()[1], run_length.update_count(algorithm, length)
        ours = rollout, updates, updates * round(algorithm.gradient_steps_per_step() * rollout)
        if ours != theirs or agent.options.total_steps != entry["n_timesteps"]:
            return "failed", f"it gives {ours} in {agent.options.total_steps} steps, not {theirs}"
    return "loaded", "{:,} steps an update, {:,} updates, {:,} gradient steps".format(*ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    if folder is None:
        if not (package := importlib.util.find_spec("rl_zoo3")) or not package.origin:
            parser.error("give a folder, or run: pip install --no-deps rl_zoo3")
        folder = Path(package.origin).with_name("hyperparams")
    warnings.simplefilter("ignore")
    counts: dict[str, Counter[str]] = {}
    for path in filter(Path.exists, (folder / f"{file}.yml" for file in FILES)):
        counts[path.name] = Counter()
        for key, entry in yaml.safe_load(path.read_text(encoding="utf-8")).items():
            if env := task(key, path.stem):
                result, detail = outcome(path, key, entry, env)
                counts[path.name][result] += 1
                print(f"{result:8} {path.name}#{key}: {detail}", flush=True)
    if not counts:
        parser.error(f"{folder} has none of RL Zoo's files")
    counts["all"] = sum(counts.values(), Counter())
    print("\n| File | Entries | Loaded | Refused | Failed |\n|---|---|---|---|---|")
    for name, x in counts.items():
        print(f"| {name} | {x.total()} | {x['loaded']} | {x['refused']} | {x['failed']} |")
    return int(counts["all"]["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
