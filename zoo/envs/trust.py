"""Decides which code named in a checkpoint may be used without the user passing it again."""

import re
import shlex
from collections.abc import Sequence

from zoo.algorithms import registry
from zoo.errors import EnvError
from zoo.settings.classes import as_flag
from zoo.settings.plan import Plan

IMPORTS_BY_ARGUMENT = ("GymV21Environment", "GymV26Environment")
KEYWORDS = {
    "--algorithm": "algorithm=...",
    "--encoder": "encoder=...",
    "--env": "env=...",
    "--wrapper": "wrappers=[...]",
}


def is_data(env_id: str) -> bool:
    """Whether an id can only pick among the environments already registered, or Atari's."""
    module, _, name = env_id.rpartition(":")
    if module:  # after a module, an identifier would name any function in it
        return module == "ale_py" and re.fullmatch(r"(ALE/)?\w+-v\d+", name) is not None
    return not name.startswith(IMPORTS_BY_ARGUMENT)


def env_flags(plan: Plan) -> list[str]:
    if plan.env_id is None:
        # An id would leave out the arguments and wrappers that the user's own code gave it.
        return ["--env", f"MODULE:{plan.env_name if plan.env_name.isidentifier() else 'make'}"]
    return [] if is_data(plan.env_id) else ["--env", plan.env_id]


def wrapper_flags(plan: Plan) -> list[str]:
    return [word for wrapper in plan.options.wrappers for word in ("--wrapper", wrapper)]


def algorithm_flags(name: str) -> list[str]:
    return [] if registry.is_built_in(name) else ["--algorithm", name]


def encoder_flags(plan: Plan) -> list[str]:
    return ["--encoder", as_flag(plan.options.encoder)] if plan.options.encoder else []


def trust_flags(plan: Plan) -> list[str]:
    """The command-line flags that allow all the code that a run names."""
    return [
        *algorithm_flags(plan.algorithm),
        *encoder_flags(plan),
        *env_flags(plan),
        *wrapper_flags(plan),
    ]


class Untrusted(EnvError):
    """A run needs code that the user has not passed. The CLI rewords it as a command to run."""

    def __init__(self, flags: list[str]) -> None:
        super().__init__(flags)
        self.flags = flags

    def __str__(self) -> str:
        needed = " and ".join(text for flag, text in KEYWORDS.items() if flag in self.flags[::2])
        values = ", ".join(map(repr, self.flags[1::2]))
        return _message(self.flags, f"pass {needed} to zoo.load: {values}")

    def as_command(self, words: Sequence[str]) -> EnvError:
        """`zoo export` makes no environment, and has no flags for one."""
        unused = ("--env", "--wrapper") if words[1] == "export" else ()
        pairs = zip(self.flags[::2], self.flags[1::2], strict=True)
        flags = [word for pair in pairs if pair[0] not in unused for word in pair]
        return EnvError(_message(flags, f"run: {shlex.join([*words, *flags])}"))


def _message(flags: list[str], fix: str) -> str:
    where = ""
    if any("MODULE:" in word for word in flags):
        where = " (MODULE is your module or file that makes it)"
    return f"This run needs code that loading never runs by itself{where}. If you trust it, {fix}"
