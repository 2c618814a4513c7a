"""`zoo.check_port`: the whole check, from a port to a report."""

from collections.abc import Iterable
from dataclasses import replace

from zoo.check import catalogue, process
from zoo.check.diagnosis import diagnose
from zoo.check.reference import REFERENCES
from zoo.check.report import PortReport
from zoo.errors import OptionError, suggest

ALIASES = {"a2c": "vpg", "ddqn": "dqn"}
TIMEOUT = 30.0


def algorithm_name(algorithm: str) -> str:
    name = str(algorithm).strip().lower()
    name = ALIASES.get(name, name)
    if name not in REFERENCES:
        raise OptionError(
            f"There is no check for {algorithm!r}.{suggest(name, REFERENCES)} "
            f"Choose from {', '.join(REFERENCES)}."
        )
    return name


def check_port(
    algorithm: str,
    port: str | type,
    *,
    allow: Iterable[str] = (),
    strict: bool = False,
    python: str | None = None,
    timeout: float = TIMEOUT,
    seed: int = 0,
) -> PortReport:
    """Check another implementation's update against ours, and name how it differs.

    `port` is an adapter's class, "file.py:Class", or "sb3", "tianshou" or "skrl". It runs in its
    own process, under the interpreter `python` if that is given, and each call to it may take
    `timeout` seconds. The report is true if the port has no departure but those in `allow`, so
    `assert zoo.check_port("ppo", MyAdapter)` is a test. With `strict`, it is also false if a trial
    was skipped because the adapter never read the value it tests, such as `setup.max_grad_norm`.
    A broken adapter raises `WorkerError`.
    """
    name = algorithm_name(algorithm)
    allowed = (allow,) if isinstance(allow, str) else tuple(allow)
    known = [entry.name for entry in catalogue.entries(name)]
    for departure in allowed:
        if departure not in known:
            raise OptionError(
                f"{name} has no departure {departure!r}.{suggest(str(departure), known)} "
                f"`zoo check {name} --list` shows them all."
            )
    if not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
        raise OptionError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise OptionError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    observed = process.observe(port, name, seed, python and str(python), timeout)
    return replace(diagnose(name, seed, observed), allowed=allowed, strict=bool(strict))
