"""A workload in each library, as a function that does some of it."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.speed.workloads import STEADY_RUN, Workload

# Takes a number of updates or calls, and returns the steps or the observations that they covered.
Work = Callable[[int], int]
EPISODES = 10
PEER_NAMES = {"vpg": "A2C", "bdq": "DQN", "naf": "DDPG", "crossq": "CrossQ"}


def make_env(env_id: str) -> gym.Env[Any, Any]:
    """Atari gets the preprocessing that ours does. A Tuple is flattened: the peers refuse one."""
    if not env_id.startswith("ALE/"):
        env = gym.make(env_id)
        is_tuple = isinstance(env.observation_space, gym.spaces.Tuple)
        return gym.wrappers.FlattenObservation(env) if is_tuple else env
    env = gym.make(f"ale_py:{env_id}", frameskip=1, obs_type="grayscale")
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)


def _work(
    workload: Workload,
    learn: Callable[[int], Any],
    predict: Callable[[Any], Any],
    evaluate: Callable[[], int],
) -> Work:
    """It is warmed up, so that what is timed is the steady state."""
    if workload.interface == "evaluate":
        evaluate()
        return lambda count: sum(evaluate() for _ in range(count))
    if workload.interface == "predict":
        env = make_env(workload.env)
        obs, _ = env.reset(seed=0)
        given = np.stack([obs] * workload.batch) if workload.batch > 1 else obs
        predict(given)
        return lambda count: workload.batch * len([predict(given) for _ in range(count)])

    def updates(count: int) -> int:
        learn(count * workload.update_interval)
        return count * workload.update_interval

    learn(workload.first_update)
    return updates


def our_agent(backend: str, workload: Workload) -> Any:
    import zoo

    plan = {"preset": "none", "total_steps": STEADY_RUN, "eval_freq": 0}
    options = plan | workload.settings | workload.ours
    return zoo.make(workload.algorithm, workload.env, backend, **options)


def our_work(agent: Any, workload: Workload) -> Work:
    def evaluate() -> int:
        return int(agent.evaluate(EPISODES).lengths.sum())

    return _work(workload, agent.learn, agent.predict, evaluate)


def peer_model(package: str, workload: Workload, seed: int = 0) -> Any:
    """In Stable-Baselines3 or in SBX, which has the same interface."""
    sys.modules["tensorflow"] = None  # type: ignore[assignment]  # its logger would import it
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import DummyVecEnv

    settings = dict(workload.settings)
    env = DummyVecEnv([lambda: Monitor(make_env(workload.env))] * settings.pop("n_envs"))
    policy = "CnnPolicy" if workload.env.startswith("ALE/") else "MlpPolicy"
    name = PEER_NAMES.get(workload.algorithm, workload.algorithm.upper())
    sizes: dict[str, Any] = {"net_arch": list(settings.pop("net_arch"))}
    if "memory" in workload.ours:
        name, policy = "RecurrentPPO", "MlpLstmPolicy"
        sizes |= {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    if name == "A2C":
        settings["use_rms_prop"] = False
    if name in ("TD3", "DDPG"):
        size = env.action_space.shape
        settings["action_noise"] = NormalActionNoise(np.zeros(size), np.full(size, 0.1))
    if name == "DQN":  # a short measurement would otherwise fall where few actions are greedy
        settings.setdefault("exploration_fraction", 1e-6)
    if package == "stable_baselines3" and name in ("CrossQ", "RecurrentPPO"):
        package = "sb3_contrib"
    kind = getattr(importlib.import_module(package), name)
    return kind(policy, env, seed=seed, policy_kwargs=sizes, **settings)


def peer_work(model: Any, workload: Workload) -> Work:
    from stable_baselines3.common.evaluation import evaluate_policy

    return _work(
        workload,
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        lambda obs: model.predict(obs, deterministic=True),
        lambda: sum(evaluate_policy(model, model.env, EPISODES, return_episode_rewards=True)[1]),
    )


def rltools_work(workload: Workload) -> Work:
    """For one environment and one gradient step a step, with MKL."""
    import rltools

    own = workload.settings
    sizes = {
        "BATCH_SIZE": own["batch_size"],
        "HIDDEN_DIM": own["net_arch"][0],
        "NUM_LAYERS": len(own["net_arch"]) + 1,
    }
    module = getattr(rltools, workload.algorithm.upper())(
        lambda: gym.wrappers.RescaleAction(make_env(workload.env), -1.0, 1.0),
        enable_evaluation=False,
        STEP_LIMIT=STEADY_RUN,
        **{f"{part}_{key}": x for part in ("ACTOR", "CRITIC") for key, x in sizes.items()},
    )
    state = module.State(0)

    def steps(count: int) -> int:
        return len([state.step() for _ in range(count)])

    steps(2 * own["batch_size"])
    return steps


def environment_work(workload: Workload) -> Work:
    """One copy under random actions, with nothing around it."""
    env = make_env(workload.env)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(1000)]

    def steps(count: int) -> int:
        for step in range(count):
            if any(env.step(actions[step % len(actions)])[2:4]):
                env.reset()
        return count

    return steps


def product_work() -> Work:
    """Large float32 products on all cores, counted in multiplications."""
    square = np.ones((1024, 1024), np.float32)
    return lambda count: len([square @ square for _ in range(count)]) * len(square) ** 3


def multiplications(work: Work, count: int) -> float:
    """Those in a PyTorch peer's matrix products, forward and backward, for one step."""
    import torch

    total = 0

    def note(module: torch.nn.Module, inputs: Any, output: Any) -> None:
        nonlocal total
        if matrices := [x for x in module.parameters(recurse=False) if x.ndim > 1]:
            output = output[0] if isinstance(output, tuple) else output
            width = getattr(module, "hidden_size", len(matrices[0]))
            passes = 1 + output.requires_grad + inputs[0].requires_grad
            total += passes * output.numel() // width * sum(x.numel() for x in matrices)

    with torch.nn.modules.module.register_module_forward_hook(note):
        steps = work(count)
    return total / steps
