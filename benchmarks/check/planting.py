"""Makes an edited copy of a port, and checks it in this process, where frameworks stay imported."""

import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from benchmarks.check.faults import KNOWN, UNKNOWN
from zoo.check import process
from zoo.check.diagnosis import diagnose
from zoo.check.port_side import host
from zoo.check.report import PortReport

EXAMPLES = Path(__file__).parents[2] / "examples" / "ports"
PACKAGE = "stable_baselines3"
SB3 = Path(find_spec(PACKAGE).origin).parent

# How the ports differ before any edit. Each is confirmed in docs/libraries.md or by a lesson.
INHERENT = {f"{name}_keras": {"keras_adam_epsilon"} for name in ("ppo", "dqn", "td3")}
INHERENT["dqn_sb3"] = {"huber_loss", "no_double_q"}


def edited(port: str, faults: Sequence[str]) -> dict[str, str] | None:
    """The text of each file that changes, or None if one edit removes what another needs."""
    root, texts = SB3 if port.endswith("sb3") else EXAMPLES, {}
    for fault in faults:
        for *named, old, new in (KNOWN.get(port, {}) | UNKNOWN.get(port, {}))[fault]:
            file = named[0] if named else f"{port}.py"
            text = texts.get(file) or (root / file).read_text()
            if old not in text:
                return None
            texts[file] = text.replace(old, new)
    return texts


@contextmanager
def planted(port: str, faults: Sequence[str]) -> Iterator[str]:
    """The port to name to `zoo check`. An edited Stable-Baselines3 comes first on sys.path."""
    with tempfile.TemporaryDirectory() as name, mock.patch.object(sys, "path", [name, *sys.path]):
        root = Path(name, PACKAGE) if port.endswith("sb3") else Path(name)
        if port.endswith("sb3"):
            shutil.copytree(SB3, root)
        else:
            shutil.copy(EXAMPLES / f"{port}.py", root)
        for file, text in edited(port, faults).items():
            (root / file).write_text(text)
        yield "sb3" if port.endswith("sb3") else f"{root / port}.py:Adapter"


@contextmanager
def _eagerly(port: str) -> Iterator[None]:
    """Tracing a Keras example's graphs anew for each trial would take most of the time."""
    if not port.endswith("keras"):
        yield
        return
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


def _forget_sb3() -> dict:
    return {x: sys.modules.pop(x) for x in list(sys.modules) if x.partition(".")[0] == PACKAGE}


def check_here(port: str, faults: Sequence[str], seed: int) -> PortReport:
    """Both halves of `zoo check`, with no new process between them."""
    algorithm, usual = port.partition("_")[0], _forget_sb3()
    try:
        with (
            planted(port, faults) as name,
            _eagerly(port),
            warnings.catch_warnings(action="ignore"),
        ):
            adapter = host.load(*process.locate(name, algorithm))
            observed = host.observe(adapter, algorithm, seed, announce=lambda stage: None)
    finally:
        _forget_sb3()
        sys.modules.update(usual)
    return diagnose(algorithm, seed, observed)
