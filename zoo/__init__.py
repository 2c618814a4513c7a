"""Reinforcement-learning algorithms in PyTorch and in TensorFlow, checked to be the same."""

import importlib
import random
from typing import TYPE_CHECKING, Any

from zoo.errors import (
    BackendError,
    EnvError,
    NonFiniteError,
    OptionError,
    RunError,
    SpaceError,
    WorkerError,
    ZooError,
    ZooWarning,
)

if TYPE_CHECKING:
    from zoo.agent import Agent
    from zoo.api import load, make
    from zoo.check.api import check_port
    from zoo.check.report import PortReport
    from zoo.experiments.comparison import compare
    from zoo.experiments.plotting import plot
    from zoo.experiments.sweeping import sweep
    from zoo.experiments.tuning import tune
    from zoo.parity.api import check_parity, replay_parity
    from zoo.sb3.api import from_sb3
    from zoo.teaching.topics import explain
    from zoo.training.evaluation import Evaluation

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "BackendError",
    "EnvError",
    "Evaluation",
    "NonFiniteError",
    "OptionError",
    "PortReport",
    "RunError",
    "SpaceError",
    "WorkerError",
    "ZooError",
    "ZooWarning",
    "check_parity",
    "check_port",
    "compare",
    "explain",
    "from_sb3",
    "load",
    "make",
    "plot",
    "replay_parity",
    "sweep",
    "tune",
]

# Imported on first use, so that `zoo --help` is instant and a backend brings in no Gymnasium.
_HOMES = {
    "Agent": "agent",
    "Evaluation": "training.evaluation",
    "check_parity": "parity.api",
    "check_port": "check.api",
    "PortReport": "check.report",
    "compare": "experiments.comparison",
    "explain": "teaching.topics",
    "from_sb3": "sb3.api",
    "load": "api",
    "make": "api",
    "plot": "experiments.plotting",
    "replay_parity": "parity.api",
    "sweep": "experiments.sweeping",
    "tune": "experiments.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    state = random.getstate()  # some libraries draw from it as they are imported
    try:
        globals()[name] = getattr(importlib.import_module(f"zoo.{_HOMES[name]}"), name)
    finally:
        random.setstate(state)
    return globals()[name]
