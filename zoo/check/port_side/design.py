"""The trials: settings, first weights and batches, designed so that departures show.

Trials go from simple to complex, and each adds one thing, so that the search can take one
departure at a time. Both processes build them from the seed, with NumPy's frozen RandomState.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]
ON_POLICY = ("ppo", "vpg")

# Adam ignores a gradient's scale unless that is near epsilon. The two tiny features give the
# first layer such gradients, both for the epsilon below and for the frameworks' default ones.
FEATURE_SCALES = np.array([1.0, 1.0, 1.0, 3e-3, 1e-5])
UNCLIPPED = 1e6

# The values avoid the usual defaults, to expose a port that ignores a setting.
COMMON: dict[str, Any] = {
    "hidden": (8, 6),
    "activation": "tanh",
    "learning_rate": 0.02,
    "adam_eps": 2e-4,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "max_grad_norm": UNCLIPPED,
    "gamma": 0.87,
}
ROLLOUT = {"n_steps": 8, "n_envs": 3, "gae_lambda": 0.76, "ent_coef": 0.13, "vf_coef": 0.7}
REPLAY = {"batch_size": 16}
SETTINGS: dict[str, dict[str, Any]] = {
    "vpg": ROLLOUT,
    "ppo": ROLLOUT | {"n_epochs": 1, "clip_range": 0.12, "target_kl": None},
    "dqn": REPLAY | {"target_update_interval": 3},
    "bdq": REPLAY | {"target_update_interval": 3, "branches": (4, 3), "stream_hidden": (5,)},
    "naf": REPLAY | {"tau": 0.15, "batch_norm": False, "norm_eps": 1e-5, "norm_momentum": 0.1},
    "td3": REPLAY
    | {"tau": 0.15, "policy_delay": 2, "target_policy_noise": 0.0, "target_noise_clip": 0.65},
    "sac": REPLAY | {"tau": 0.15, "target_entropy": -0.6},
}
ACTIONS: dict[str, tuple[str, ...]] = dict.fromkeys(ON_POLICY, ("discrete", "continuous"))
ACTIONS |= dict.fromkeys(("dqn", "bdq"), ("discrete",))
ACTIONS |= dict.fromkeys(("naf", "td3", "sac"), ("continuous",))


@dataclass
class Trial:
    """One fresh port, and the updates that it is taken through."""

    name: str
    needs: str | None  # the trial counts only if the adapter reads this setting or field
    settings: dict[str, Any]
    shapes: dict[str, list[Shape]]  # for each network: weight [in, out], bias, weight, ...
    weights: dict[str, np.ndarray]  # for each network, flat
    batches: list[dict[str, np.ndarray]]


def _plans(algorithm: str) -> list[tuple[str, str | None, int, dict[str, Any]]]:
    """Each trial's name, what it needs, its number of updates and its own settings."""
    clipped = {"max_grad_norm": 0.23}
    if algorithm in ON_POLICY:
        plans: list[Any] = [("plain", None, 3, {}), ("episode ends", None, 3, {})]
        plans.append(("gradient clipping", "max_grad_norm", 3, clipped))
        if algorithm == "ppo":
            plans.append(("epochs", None, 2, {"n_epochs": 4}))
            plans.append(("minibatches", "order", 1, {"n_epochs": 2, "minibatches": 2}))
            plans.append(("early stopping", "target_kl", 2, {"n_epochs": 6, "target_kl": 0.017}))
        return plans
    plans = [("plain", None, 4, {}), ("episode ends", None, 7, {})]
    if algorithm == "td3":
        plans.append(("target noise", "noise", 4, {"target_policy_noise": 0.55}))
    plans.append(("gradient clipping", "max_grad_norm", 4, clipped))
    return [*plans, ("importance weights", "weight", 3, {}), ("large values", None, 2, {})]


def trials(algorithm: str, actions: list[str], fixed: dict[str, Any], seed: int) -> list[Trial]:
    """`fixed` holds the settings that the port cannot change."""
    found = []
    for index, (name, needs, updates, own) in enumerate(_plans(algorithm)):
        for kind in actions:
            discrete = kind == "discrete"
            random = np.random.RandomState([seed, index, discrete])
            settings = COMMON | SETTINGS[algorithm] | own | fixed
            settings |= {"algorithm": algorithm, "discrete": discrete}
            settings |= {"obs_size": len(FEATURE_SCALES), "action_size": 3 if discrete else 2}
            if algorithm in ON_POLICY:
                samples = settings["n_steps"] * settings["n_envs"]
                settings["batch_size"] = math.ceil(samples / settings.pop("minibatches", 1))
            shapes = _shapes(settings)
            batches = [_batch(settings, name, random) for _ in range(updates)]
            title = f"{name}, {kind} actions" if algorithm in ON_POLICY else name
            weights = _weights(shapes, random)
            if name == "large values":
                _raise_values(weights, settings["action_size"] if algorithm == "dqn" else 1, shapes)
            found.append(Trial(title, needs, settings, shapes, weights, batches))
    return found


def _layers(*sizes: int) -> list[Shape]:
    return [x for i in range(1, len(sizes)) for x in (sizes[i - 1 : i + 1], (sizes[i],))]


def _shapes(settings: dict[str, Any]) -> dict[str, list[Shape]]:
    algorithm, hidden = settings["algorithm"], settings["hidden"]
    obs, actions = settings["obs_size"], settings["action_size"]
    if algorithm in ON_POLICY:
        shapes = {"actor": _layers(obs, *hidden, actions), "critic": _layers(obs, *hidden, 1)}
        return shapes if settings["discrete"] else shapes | {"log_std": [(actions,)]}
    if algorithm == "dqn":
        return _with_targets({"q": _layers(obs, *hidden, actions)})
    if algorithm == "bdq":
        stream = hidden[-1], *settings["stream_hidden"]
        shapes = {"trunk": _layers(obs, *hidden), "value": _layers(*stream, 1)}
        for branch, size in enumerate(settings["branches"]):
            shapes[f"advantage{branch}"] = _layers(*stream, size)
        return _with_targets(shapes)
    if algorithm == "naf":
        shapes = {"q": _layers(obs, *hidden, 1 + actions + actions**2)}
        if settings["batch_norm"]:
            shapes |= {"norm": [(obs,), (obs,)], "statistics": [(obs,), (obs,)]}
        return _with_targets(shapes)
    critics = dict.fromkeys(("critic1", "critic2"), _layers(obs + actions, *hidden, 1))
    if algorithm == "td3":
        return _with_targets({"actor": _layers(obs, *hidden, actions)} | critics)
    shapes = {"actor": _layers(obs, *hidden, 2 * actions), "log_alpha": [(1,)]}
    return shapes | _with_targets(critics)


def _with_targets(shapes: dict[str, list[Shape]]) -> dict[str, list[Shape]]:
    return shapes | {f"target_{name}": layers for name, layers in shapes.items()}


def _weights(
    shapes: dict[str, list[Shape]], random: np.random.RandomState
) -> dict[str, np.ndarray]:
    """A target differs from its network, or the use of the wrong one would not show."""
    weights: dict[str, np.ndarray] = {}
    for name, layers in shapes.items():
        deviations = [np.full(x, x[0] ** -0.5 if len(x) == 2 else 0.2).ravel() for x in layers]
        drawn = random.normal(0, np.concatenate(deviations))
        if name.startswith("target_"):
            drawn = weights[name.removeprefix("target_")] + 0.5 * drawn
        elif name in ("norm", "statistics"):
            drawn = np.exp(drawn)  # scales and variances are positive
        elif name == "log_alpha":
            drawn -= 1.0
        weights[name] = drawn.astype(np.float32).astype(float)
    return weights


def _raise_values(
    weights: dict[str, np.ndarray], count: int, shapes: dict[str, list[Shape]]
) -> None:
    """Make the targets large while errors stay small: a Huber loss would hide large errors."""
    for name, flat in weights.items():
        if name.removeprefix("target_") in ("q", "value", "critic1", "critic2"):
            last_bias = flat[-shapes[name][-1][0] :]
            last_bias[:count] = (last_bias[:count] + 4).astype(np.float32)


def _batch(
    settings: dict[str, Any], trial: str, random: np.random.RandomState
) -> dict[str, np.ndarray]:
    """A rollout [n_steps, n_envs, ...], or replayed transitions [batch_size, ...]."""
    algorithm, size = settings["algorithm"], settings["action_size"]
    rollout = algorithm in ON_POLICY
    rows = (settings["n_steps"], settings["n_envs"]) if rollout else (settings["batch_size"],)
    obs, next_obs = random.normal(size=(2, *rows, len(FEATURE_SCALES))) * FEATURE_SCALES
    batch = {"obs": obs, "next_obs": next_obs, "reward": random.normal(0.3, 1.3, rows)}

    terminated, truncated = np.zeros((2, *rows), bool)
    if trial != "plain":
        ends = random.permutation(terminated.size)[:7]
        terminated.flat[ends[:4]] = truncated.flat[ends[3:]] = True  # one step is both
    batch |= {"terminated": terminated, "truncated": truncated}

    if algorithm == "bdq":
        batch["action"] = random.randint(
            settings["branches"], size=(*rows, len(settings["branches"]))
        )
    elif settings["discrete"]:
        batch["action"] = random.randint(size, size=rows)
    else:
        bound = 1.5 if rollout else 1.0  # a Gaussian policy's draws go beyond the action space
        batch["action"] = random.uniform(-bound, bound, (*rows, size))

    if rollout:
        goes_on = ~(terminated | truncated)[:-1]
        next_obs[:-1][goes_on] = obs[1:][goes_on]
        epochs = range(settings.get("n_epochs", 1))
        batch["order"] = np.array([random.permutation(terminated.size) for _ in epochs])
    else:
        weighted = trial == "importance weights"
        batch["weight"] = random.uniform(0.2, 1.0, rows) if weighted else np.ones(rows)
        noise = random.normal(size=(2, *rows, size))
        if algorithm == "td3":
            batch["noise"] = noise[0]
        elif algorithm == "sac":  # small, since float32 is poor where tanh saturates
            batch["noise"], batch["next_noise"] = 0.5 * noise
    return {
        key: x.astype(np.float32)
        if x.dtype.kind == "f"
        else x.astype(bool if x.dtype == bool else np.int64)
        for key, x in batch.items()
    }
