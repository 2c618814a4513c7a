"""The speed grid: settings that every library is given, under Stable-Baselines3's names.

Only sizes and update counts are set. All else, such as our normalisers, keeps its default.
"""

import random
from dataclasses import dataclass, field, replace
from typing import Any, Literal

STEADY_RUN = 1_000_000  # the run length that compilation and schedules are planned for
LEAST_AIM = 2.0  # times Stable-Baselines3
Settings = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    algorithm: str
    env: str
    settings: Settings
    aim: float = LEAST_AIM
    peers: tuple[str, ...] = ()  # besides Stable-Baselines3
    ours: Settings = field(default_factory=dict)  # options that the peers do not have
    interface: Literal["learn", "evaluate", "predict"] = "learn"
    batch: int = 1  # observations in a call of predict

    @property
    def on_policy(self) -> bool:
        return self.algorithm in ("ppo", "vpg")

    @property
    def update_interval(self) -> int:
        """Environment steps from one update to the next."""
        each = "n_steps" if self.on_policy else "train_freq"
        return self.settings["n_envs"] * self.settings[each]

    @property
    def first_update(self) -> int:
        intervals = self.settings.get("learning_starts", 0) // self.update_interval + 1
        return intervals * self.update_interval

    def described(self) -> str:
        own = self.settings
        if self.interface != "learn":
            parts = [f"batch {self.batch}" if self.interface == "predict" else "10 episodes"]
        elif self.on_policy:
            parts = [f"{own['n_envs']} x {own['n_steps']} steps"]
            if "n_epochs" in own:
                parts += [f"batch {own['batch_size']}", f"{own['n_epochs']} epochs"]
        else:
            parts = [f"{own['n_envs']} x {own['train_freq']} steps"]
            parts += [f"{own['gradient_steps']} x batch {own['batch_size']}"]
        parts.append("-".join(map(str, own["net_arch"])) or "Nature CNN")
        shown = {key: x for key, x in self.ours.items() if key not in ONE_HEAD}
        return ", ".join(parts + [f"`{key}={x!r}`" for key, x in shown.items()])


def vpg(n_envs: int, n_steps: int, net_arch: tuple[int, ...]) -> Settings:
    return {"n_envs": n_envs, "n_steps": n_steps, "net_arch": net_arch}


def ppo(n_envs: int, n_steps: int, batch: int, epochs: int, net_arch: tuple[int, ...]) -> Settings:
    return vpg(n_envs, n_steps, net_arch) | {"batch_size": batch, "n_epochs": epochs}


def replayed(
    batch: int, net_arch: tuple[int, ...], n_envs: int = 1, every: int = 1, steps: int = 1
) -> Settings:
    return {
        "n_envs": n_envs,
        "net_arch": net_arch,
        "batch_size": batch,
        "train_freq": every,
        "gradient_steps": steps,
        "learning_starts": 100,
        "buffer_size": 1_000_000 if net_arch else 20_000,
    }


SMALL, WIDE, PIXELS = (64, 64), (256, 256), ()
ONE_HEAD = {"value_arch": (), "advantage_arch": ()}  # which gives Branching DQN the size of DQN
TD3 = replayed(256, WIDE)
ACROBOT = Workload("ppo", "Acrobot-v1", ppo(64, 64, 1024, 4, SMALL), 3)
BREAKOUT = Workload("ppo", "ALE/Breakout-v5", ppo(8, 64, 256, 4, PIXELS))
BDQ = Workload("bdq", "CartPole-v1", replayed(64, SMALL, every=4), ours=ONE_HEAD)
PONG = Workload("ppo", "ALE/Pong-v5", ppo(1, 64, 64, 1, PIXELS), 1.5, interface="predict")
CHEETAH = Workload("td3", "HalfCheetah-v5", TD3, 3, interface="predict")

GRID = {
    "ppo-cartpole": Workload("ppo", "CartPole-v1", ppo(8, 128, 256, 4, SMALL), 6, ("sbx",)),
    "ppo-cheetah": Workload("ppo", "HalfCheetah-v5", ppo(1, 2048, 64, 10, SMALL), 7),
    "ppo-acrobot": ACROBOT,
    "ppo-acrobot-envpool": replace(ACROBOT, aim=10, ours={"vec_env": "envpool"}),
    "ppo-humanoid": Workload("ppo", "Humanoid-v5", ppo(8, 256, 256, 5, WIDE), 1.7),
    "ppo-breakout": BREAKOUT,
    "ppo-breakout-mixed": replace(BREAKOUT, aim=3, ours={"precision": "mixed"}),
    "ppo-lstm": Workload(
        "ppo", "CartPole-v1", ppo(8, 32, 256, 10, (64,)), 5, ours={"memory": "lstm"}
    ),
    "vpg-cartpole": Workload("vpg", "CartPole-v1", vpg(8, 5, SMALL), 6),
    "vpg-pong": Workload("vpg", "ALE/Pong-v5", vpg(8, 5, PIXELS)),
    "td3-pendulum": Workload("td3", "Pendulum-v1", replayed(100, SMALL), 8, ("rltools",)),
    "td3-cheetah": Workload("td3", "HalfCheetah-v5", TD3, 3.5, ("sbx",)),
    "sac-pendulum": Workload("sac", "Pendulum-v1", replayed(100, SMALL), peers=("rltools",)),
    "sac-cheetah": Workload("sac", "HalfCheetah-v5", TD3, 3, ("sbx",)),
    "crossq-cheetah": Workload("crossq", "HalfCheetah-v5", TD3, 3),
    "naf-hopper": Workload("naf", "Hopper-v5", replayed(128, (128, 128), n_envs=4, steps=2)),
    "bdq-cartpole": BDQ,
    "bdq-prioritised": replace(BDQ, ours=ONE_HEAD | {"prioritized": True}),
    "bdq-pong": Workload("bdq", "ALE/Pong-v5", replayed(32, PIXELS, every=4), ours=ONE_HEAD),
    "predict-pong-1": PONG,
    "predict-pong-256": replace(PONG, batch=256),
    "predict-td3-1": CHEETAH,
    "predict-td3-256": replace(CHEETAH, aim=1.5, batch=256),
    "evaluate-pendulum": Workload("sac", "Pendulum-v1", TD3, interface="evaluate"),
    "evaluate-cheetah": Workload(
        "ppo", "HalfCheetah-v5", ppo(1, 2048, 64, 10, SMALL), interface="evaluate"
    ),
}

DISCRETE = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
CONTINUOUS = ["MountainCarContinuous-v0", "Swimmer-v5", "Reacher-v5", "Walker2d-v5", "Ant-v5"]


def drawn(seed: int) -> Workload:
    """An ordinary configuration, chosen at random."""
    pick = random.Random(seed).choice
    algorithm = pick(["ppo", "ppo", "vpg", "td3", "sac", "crossq", "naf", "bdq"])
    net_arch = (pick([32, 64, 96, 128, 200, 256, 400]),) * pick([1, 2, 2, 3])
    if algorithm == "ppo":
        n_envs, n_steps = pick([1, 2, 4, 8, 16]), pick([64, 128, 256])
        batch = min(pick([64, 128, 256, 512]), n_envs * n_steps)
        settings = ppo(n_envs, n_steps, batch, pick([3, 4, 10]), net_arch)
    elif algorithm == "vpg":
        settings = vpg(pick([1, 4, 8, 16, 32]), pick([5, 8, 16, 32]), net_arch)
    else:
        batch, every = pick([32, 64, 128, 256]), pick([1, 1, 4, 8])
        settings = replayed(batch, net_arch, pick([1, 1, 2, 4]), every, pick([1, every]))
    tasks = {"ppo": DISCRETE + CONTINUOUS, "vpg": DISCRETE + CONTINUOUS, "bdq": DISCRETE}
    env = pick(tasks.get(algorithm, CONTINUOUS))
    return Workload(algorithm, env, settings, ours=ONE_HEAD if algorithm == "bdq" else {})


def named(name: str) -> Workload:
    """A row of the grid, or "random-" and a seed."""
    return drawn(int(name.removeprefix("random-"))) if name.startswith("random-") else GRID[name]
