"""Tuned options for an algorithm on an environment, the same for both backends."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

DEFAULT_STEPS = 100_000  # for `zoo train` with no preset and no --steps
ATARI = {"atari": True, "frame_stack": 4, "reward_clip": 1.0, "normalize_reward": False}


@cache
def presets() -> dict[str, dict[str, dict[str, Any]]]:
    """algorithm -> environment id -> options."""
    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))


def preset(algorithm: str, env_id: str) -> dict[str, Any]:
    return dict(presets().get(algorithm, {}).get(env_id, {}))
