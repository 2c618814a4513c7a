"""A pool whose environments are in several processes, which step at the same time."""

import pickle
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from zoo.envs import making
from zoo.envs.changes import Request
from zoo.envs.checking import StepChecker
from zoo.envs.pools import Ending, LocalPool, Maker, Outcome, Replayed, Script, join
from zoo.errors import EnvError, describe
from zoo.seam import Array, Arrays, State
from zoo.system import pickling
from zoo.system.remote import Remote

Rows = tuple[int, ...]  # numbers of environments in the whole pool


class Share:
    """The environments that one process holds. Each call names the rows that it applies to."""

    def __init__(self, pool: LocalPool, rows: Rows) -> None:
        self.pool = pool
        self.only = cache(lambda some: pool.only([rows.index(row) for row in some]))

    def run(self, rows: Rows, method: str, *arguments: Any) -> Any:
        return getattr(self.only(rows), method)(*arguments)

    def step(self, rows: Rows, action: pickling.Flat) -> tuple[Any, ...]:
        obs, *rest, endings = self.only(rows).step(pickling.arrays_from(action))
        return pickling.flat(obs), *(x.tobytes() for x in rest), endings

    def infos(self, rows: Rows) -> bytes:
        found = self.only(rows).infos()
        return pickling.for_parent([{k: _or_text(x) for k, x in info.items()} for info in found])

    def reach(self, rows: Rows, request: bytes) -> bytes:
        asked = pickle.loads(request)
        answers = self.only(rows).reach(asked)
        try:
            return pickling.for_parent(answers)
        except Exception as error:
            raise EnvError(
                f"What {asked.name!r} gives cannot leave the environment's process: "
                f"{describe(error)}. Ask for plain data, or set vec_env to sync."
            ) from None

    def close(self) -> None:
        self.pool.close()


def _or_text(value: Any) -> Any:
    try:
        pickling.for_parent(value)
    except Exception:
        return repr(value)
    return value


def new_share(makers: Sequence[Maker], rows: Rows, checker: StepChecker) -> Share:
    return Share(LocalPool(makers, checker.numbered(rows)), rows)


class Host(Protocol):
    """A `Share` in another process."""

    def send(self, method: str, *arguments: Any) -> None: ...

    def receive(self) -> Any: ...

    def close(self) -> Any: ...


class Group(NamedTuple):
    host: Host | None  # None for this process
    rows: Rows
    places: Array  # `rows` as an index array


def _part(argument: Any, group: Group) -> Any:
    if isinstance(argument, dict):
        return {key: x[group.places] for key, x in argument.items()}
    return [argument[row] for row in group.rows]


class SpreadPool:
    """`homes` gives each environment's host, or None for those in this process, held by `here`."""

    seeds_episodes, resets_late = True, False

    def __init__(self, homes: Sequence[Host | None], here: Share | None = None) -> None:
        self.here = here
        self.pickled: Callable[[Any], bytes] = pickling.for_child
        self.settle(homes)
        self.stepped = self.groups  # as they were at the latest step

    def settle(self, homes: Sequence[Host | None]) -> None:
        self.homes = list(homes)
        # This process comes last, so that it works while the others are already running.
        hosts = sorted(dict.fromkeys(homes), key=lambda host: host is None)
        rows = [tuple(i for i, home in enumerate(homes) if home is host) for host in hosts]
        self.groups = [Group(x, own, np.array(own)) for x, own in zip(hosts, rows, strict=True)]

    def run(self, host: Host | None, rows: Rows, method: str, *arguments: Any) -> Any:
        if host is None:
            assert self.here is not None
            return self.here.run(rows, method, *arguments)
        host.send("run", rows, method, *arguments)
        return host.receive()

    def _in_order(self, groups: list[Group], parts: Sequence[Sequence[Any]]) -> list[Any]:
        by_row: dict[int, Any] = {}
        for group, part in zip(groups, parts, strict=True):
            by_row.update(zip(group.rows, part, strict=True))
        return [by_row[row] for row in range(len(self.homes))]

    def _everywhere(self, method: str, argument: Any) -> list[Any]:
        away = [(x.host, x) for x in self.groups if x.host is not None]
        for host, group in away:
            host.send("run", group.rows, method, _part(argument, group))
        own = [self.run(None, x.rows, method, _part(argument, x)) for x in self.groups[len(away) :]]
        return [host.receive() for host, _ in away] + own

    def start(self, seeds: Sequence[int]) -> Arrays:
        order = np.argsort(np.concatenate([group.places for group in self.groups]))
        return {key: x[order] for key, x in join(self._everywhere("start", seeds)).items()}

    def reset(self, index: int, seed: int | None) -> Arrays:
        return self.run(self.homes[index], (index,), "reset", 0, seed)

    def step(self, action: Arrays) -> Outcome:
        self.stepped, parts = self.groups, []
        for group in self.groups:
            if group.host is None:
                parts.append((group, self.step_here(group.rows, _part(action, group))))
            else:
                group.host.send("step", group.rows, pickling.flat(_part(action, group)))
        for group in self.groups:
            if group.host is not None:
                parts.append((group, _outcome(*group.host.receive())))
        return _gathered(parts, len(self.homes))

    def step_here(self, rows: Rows, action: Arrays) -> Outcome:
        return self.run(None, rows, "step", action)

    def _in_turn(self, groups: list[Group], method: str, *arguments: Any) -> list[Any]:
        """Call the hosts one at a time, so that an error leaves no reply unread."""
        parts = []
        for host, rows, _ in groups:
            if host is None:
                parts.append(self.run(None, rows, method, *arguments))
            else:
                host.send(method, rows, *map(self._sendable, arguments))
                parts.append(pickle.loads(host.receive()))
        return self._in_order(groups, parts)

    def _sendable(self, value: Any) -> bytes:
        try:
            return self.pickled(value)
        except Exception as error:
            raise EnvError(
                f"That cannot be sent to the environment's process: {describe(error)}. Pass plain "
                "data, or set vec_env to sync."
            ) from error

    def infos(self) -> list[dict[str, Any]]:
        return self._in_turn(self.stepped, "infos")

    def reach(self, request: Request) -> list[tuple[Any, State]]:
        return self._in_turn(self.groups, "reach", request)

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        return self._in_order(self.groups, self._everywhere("replay", scripts))

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        return self.run(self.homes[index], (index,), "call", 0, method, *arguments)

    def close(self) -> None:
        for group in self.groups:
            if group.host is not None:
                group.host.close()


def _outcome(obs: pickling.Flat, reward: bytes, over: bytes, cut: bytes, endings: Any) -> Outcome:
    flags = np.frombuffer(over, bool), np.frombuffer(cut, bool)
    return Outcome(pickling.arrays_from(obs), np.frombuffer(reward, float), *flags, endings)


def _gathered(parts: Sequence[tuple[Group, Outcome]], count: int) -> Outcome:
    obs = {key: np.empty((count, *x.shape[1:]), x.dtype) for key, x in parts[0][1].obs.items()}
    reward, terminated, truncated = np.empty(count), np.zeros(count, bool), np.zeros(count, bool)
    endings: dict[int, Ending] = {}
    for (_, rows, index), part in parts:
        for key, x in part.obs.items():
            obs[key][index] = x
        reward[index] = part.reward
        if part.endings:
            terminated[index], truncated[index] = part.terminated, part.truncated
            endings |= {rows[row]: ending for row, ending in part.endings.items()}
    return Outcome(obs, reward, terminated, truncated, dict(sorted(endings.items())))


def one_process_each(
    makers: Sequence[Maker], checker: StepChecker, kind: Callable[..., Host] = Remote
) -> SpreadPool:
    hosts: list[Host] = []
    try:
        for row, make in enumerate(makers):
            hosts.append(kind(f"Environment {row}", new_share, [make], (row,), checker))
    except Exception as error:
        for host in hosts:
            host.close()
        raise making.cannot_send(error) from error
    return SpreadPool(hosts)
