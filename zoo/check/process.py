"""Runs a port in a process of its own, and turns whatever goes wrong there into a message."""

import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from zoo.check.port_side.host import IMPORT_ALLOWANCE
from zoo.errors import OptionError, WorkerError, suggest

# The shipped adapters: each is a class named after its algorithm, in backends/ports/<name>_port.py
LIBRARIES = {
    "sb3": ("stable-baselines3", ("ppo", "vpg", "dqn", "td3", "sac")),
    "tianshou": ("tianshou", ("ppo", "vpg", "dqn", "bdq", "td3", "sac")),
    "skrl": ("skrl", ("ppo", "vpg", "dqn", "td3", "sac")),
}
SHIPPED = Path(__file__).parents[2] / "backends" / "ports"
INSIDE = "ZOO_INSIDE_PORT"
START = (
    "import sys; here = sys.path[:]; sys.path[:] = [x for x in here if x] + [sys.argv[1]]; "
    "from port_side.host import main; sys.path[:] = here; "
    "folder = sys.argv[2]; del sys.argv[1:]; main(folder)"
)


def locate(port: str | type, algorithm: str) -> tuple[str, str, str]:
    """The adapter's file, its name there, and its module's name if that is part of a package."""
    if isinstance(port, type):
        module = sys.modules.get(port.__module__)
        if "<locals>" in port.__qualname__ or not getattr(module, "__file__", None):
            raise OptionError(
                f"Define {port.__name__} at the top level of a file: another process imports it."
            )
        packaged = port.__module__ if "." in port.__module__ else ""
        return os.path.abspath(inspect.getfile(port)), port.__qualname__, packaged
    if not isinstance(port, str):
        raise OptionError(f"The port must be an adapter's class or 'file:Class', not {port!r}.")
    if port in LIBRARIES:
        if algorithm not in (has := LIBRARIES[port][1]):
            raise OptionError(f"{port} has no {algorithm}. It has {', '.join(has)}.")
        return str(SHIPPED / f"{port}_port.py"), algorithm.upper(), ""
    file, _, name = port.rpartition(":")
    if not file or not name:
        raise OptionError(
            f"Unknown port {port!r}.{suggest(port, LIBRARIES)} "
            f"Give an adapter as file.py:Class, or one of {', '.join(LIBRARIES)}."
        )
    path = Path(file.removesuffix(".py") + ".py").expanduser()
    if not path.is_file():
        raise OptionError(f"There is no file {path}. Give the adapter as path/to/file.py:Class.")
    return os.path.abspath(path), name, ""


def observe(
    port: str | type, algorithm: str, seed: int, python: str | None, timeout: float
) -> dict[str, Any]:
    """What `port_side.host.observe` returns, from a new process."""
    if INSIDE in os.environ:
        raise OptionError(
            "The adapter's file starts a check when it is imported. "
            'Move that call into a test, or under `if __name__ == "__main__":`.'
        )
    interpreter = shutil.which(os.path.expanduser(python)) if python else sys.executable
    if not interpreter:
        raise OptionError(f"Cannot run {python}. Give the path of a Python interpreter.")
    request = {"adapter": locate(port, algorithm), "algorithm": algorithm, "seed": seed}
    path = [] if python else [str(entry) for entry in sys.path]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "request.json").write_text(
            json.dumps(request | {"timeout": timeout, "path": path})
        )
        with (folder / "output.txt").open("w") as output:
            status = subprocess.run(
                [interpreter, "-u", "-c", START, Path(__file__).parent, folder],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {INSIDE: "1"},
            ).returncode
        left = {file.stem: file.read_text(errors="replace") for file in folder.iterdir()}
    reply = json.loads(left.get("reply", "{}"))
    if "records" not in reply:
        raise WorkerError(_failure(port, reply, left, status, timeout))
    return reply


def _failure(
    port: str | type, reply: dict[str, Any], left: dict[str, str], status: int, timeout: float
) -> str:
    stage = left.get("stage", "starting")
    if "unfit" in reply:
        return reply["unfit"]
    if "raised" in reply:
        hint = ""
        if port in LIBRARIES and reply["raised"].startswith("ModuleNotFoundError"):
            package = LIBRARIES[str(port)][0]
            return (
                f"{reply['raised']}. Run `pip install {package}`, "
                "or name an interpreter that has it with --python."
            )
        if "plain" in stage and " actions" in stage:
            hint = "\nIf it takes one kind of action only, set `actions` to that kind in its class."
        stack = "".join(reply["stack"][-6:]).rstrip()
        return f"The adapter raised an exception while {stage}.\n{stack}\n{reply['raised']}{hint}"
    if left.get("hung"):
        allowed = timeout * (IMPORT_ALLOWANCE if stage == "being imported" else 1)
        main_thread = left["hung"].rpartition("first):\n")[2]
        frames = "\n".join(main_thread.partition("port_side")[0].splitlines()[:-1][-6:])
        return (
            f"The adapter hung while {stage}: no answer in {allowed:g} s. It was at\n{frames}\n"
            "If it is only slow, raise --timeout."
        )
    printed = "\n".join(left["output"].splitlines()[-8:])
    return f"The port's process died with status {status} while {stage}.\n{printed}".rstrip()
