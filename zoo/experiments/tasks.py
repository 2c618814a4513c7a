"""Which runs were on the same task, however their environments were named."""

import json
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from zoo.envs import fingerprint
from zoo.errors import ZooWarning
from zoo.seam import State
from zoo.system.importing import plain_id

DEFINING = ("env_kwargs", "wrappers")  # options that make another task, whose returns differ
OBSERVING = ("atari", "frame_stack")  # options that change what the agent sees of one task


@dataclass(frozen=True)
class Task:
    env: str  # its id, or its class's name if the user's code made it
    by_id: bool
    options: State
    fingerprint: State | None  # None for a run of format 1

    @classmethod
    def of(cls, env_id: str | None, env_name: str, options: State, seen: State | None) -> Self:
        own = {name: options[name] for name in (*DEFINING, *OBSERVING)}
        return cls(plain_id(env_id) if env_id else env_name, env_id is not None, own, seen)

    @property
    def family(self) -> str:
        """The same for every variant of an environment, wherever its file is."""
        return self.env.rpartition(":")[2]

    @property
    def is_stock(self) -> bool:
        """Whether the task is exactly what its id names, with no arguments or wrappers."""
        return self.by_id and not any(self.options[name] for name in DEFINING)

    @property
    def name(self) -> str:
        changes = [json.dumps(x, sort_keys=True) for k in DEFINING if (x := self.options[k])]
        return " ".join([self.env if self.by_id else f"{self.env} (made in code)", *changes])

    def difference(self, other: "Task") -> str | None:
        """How the other's environment behaved differently, if that shows."""
        ours, theirs = self.fingerprint, other.fingerprint
        if not ours or not theirs or self.options["atari"] != other.options["atari"]:
            return None
        if self.options["frame_stack"] != other.options["frame_stack"]:
            ours, theirs = _without_observations(ours), _without_observations(theirs)
        return fingerprint.difference(ours, theirs)

    def is_same_as(self, other: "Task") -> bool:
        if self.difference(other):
            return False
        if self.name == other.name:
            return True
        # Different names need evidence: matching traces, and no argument left unchecked.
        a, b = self.fingerprint, other.fingerprint
        if not (a and b and a["trace"] and b["trace"]) or self.family != other.family:
            return False
        ours, theirs = self.options["env_kwargs"], other.options["env_kwargs"]
        checked = {"max_episode_steps", "render_mode", *(a["arguments"].keys() & b["arguments"])}
        return (
            a["class"] == b["class"]
            and _unstacked(a["wrappers"]) == _unstacked(b["wrappers"])
            and all(self.options[name] == other.options[name] for name in ("wrappers", "atari"))
            and all(ours.get(key) == theirs.get(key) for key in (ours | theirs).keys() - checked)
        )


def _unstacked(names: Iterable[str]) -> list[str]:
    """The names, without the wrappers that the option frame_stack adds."""
    return [name for name in names if "Stack" not in name]


def _without_observations(seen: State) -> State:
    """Stacking frames adds a wrapper and changes the observations, but not the rewards."""
    blank = (fingerprint.OBS, fingerprint.OBS_SCALE)
    trace = [[0.0 if i in blank else x for i, x in enumerate(row)] for row in seen["trace"] or []]
    arguments = {name: seen["arguments"][name] for name in _unstacked(seen["arguments"])}
    return seen | {"trace": trace, "arguments": arguments, "wrappers": _unstacked(seen["wrappers"])}


def titles(tasks: Sequence[Task], warn: bool) -> list[str]:
    """One title per task, equal for equal tasks. Different tasks of one name become versions."""
    kinds: list[list[Task]] = []
    places = []
    for task in tasks:
        alike = (i for i, kind in enumerate(kinds) if all(map(task.is_same_as, kind)))
        places.append(place := next(alike, len(kinds)))
        if place == len(kinds):
            kinds.append([])
        if task not in kinds[place]:
            kinds[place].append(task)
    names = [min(kind, key=lambda x: (not x.by_id, len(x.name))).name for kind in kinds]
    counts, found = Counter(names), []
    for place, name in enumerate(names):
        version = names[: place + 1].count(name)
        found.append(f"{name} (version {version})" if counts[name] > 1 else name)
        if warn and version > 1:
            changes = (a.difference(b) for a in kinds[names.index(name)] for b in kinds[place])
            warnings.warn(
                f"{found[-1]} is kept apart from version 1, since "
                f"{next(filter(None, changes), 'its arguments differ')}. To compare them, pass "
                "allow_env_change=True (--allow-env-change).",
                ZooWarning,
                stacklevel=4,
            )
    return [found[place] for place in places]
