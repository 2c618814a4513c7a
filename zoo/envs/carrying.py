"""Detects whether an environment's code carries state from one episode into the next."""

import dis
from collections.abc import Sequence
from types import FunctionType

import numpy as np

from zoo.envs import anatomy, reading
from zoo.envs.making import Env
from zoo.envs.sharing import Code

MOST_COPIES, MOST_BYTES = 16, 2**28


def episodes_at_once(env: Env, code: Code) -> int:
    """How many episodes can run on separate copies, with the same results as in sequence."""
    if carries_state(code) or anatomy.remembers_episodes(env):
        return 1
    held = (x for owner in anatomy.user_objects(env) for x in vars(owner).values())
    size = sum(x.nbytes for x in held if isinstance(x, np.ndarray))
    return min(MOST_COPIES, 1 + MOST_BYTES // (size + 1))


def _reachable(code: Code, names: Sequence[str]) -> list[FunctionType]:
    found, waiting = [], list(names)
    while waiting:
        name = waiting.pop()
        for function in code.functions:
            if function.__name__ == name and function not in found:
                found.append(function)
                waiting += reading.names(function, *reading.LOADS)
    return found


def carries_state(code: Code) -> bool:
    """Whether an episode may depend on an attribute that an earlier episode wrote."""
    uses = [reading.use_of(x.__code__) for x in _reachable(code, reading.ENTRY_POINTS)]
    written, consulted = (set[str]().union(*(use[i] for use in uses)) for i in range(2))
    stale, seen = written & consulted, set[FunctionType]()

    def reads_stale(name: str) -> bool:
        """Follow a call from `reset`. Unconditional assignments are removed from `stale`."""
        for function in [x for x in code.functions if x.__name__ == name and x not in seen]:
            seen.add(function)
            optional_until = 0
            for x in dis.get_instructions(function):
                if x.opcode in dis.hasjrel:
                    optional_until = max(optional_until, x.argval)
                elif x.opname == "STORE_ATTR" and x.offset >= optional_until:
                    stale.discard(x.argval)
                elif x.opname in reading.LOADS and (x.argval in stale or reads_stale(x.argval)):
                    return True
        return False

    return reads_stale("reset") or bool(stale)
