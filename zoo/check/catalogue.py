"""The departures that the check can name. catalogue.toml lists them; reference/ computes them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

Departures = dict[str, float]  # by name: True, or the number that the departure has

FAMILIES = {
    "on-policy": "vpg ppo",
    "off-policy": "dqn bdq naf td3 sac",
    "all": "vpg ppo dqn bdq naf td3 sac",
}


@dataclass(frozen=True)
class Entry:
    name: str
    algorithms: tuple[str, ...]
    kind: str  # "mistake", "choice", or "number": a setting that is not the declared one
    explanation: str  # {} stands for its number
    values: tuple[float, ...] = (True,)  # the usual ones, where the search starts
    group: str | None = None  # a port has at most one departure of a group
    stepped: bool = False  # the update is a step function of its number
    rescales: bool = False  # it acts like a factor on a loss, so others of its kind can mimic it

    @property
    def fitted(self) -> bool:
        """Whether its number is fitted freely, and not limited to the usual values."""
        return isinstance(self.values[0], float)


def _read() -> dict[str, Entry]:
    entries = {}
    for name, fields in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        [kind] = fields.keys() & {"mistake", "choice", "number"}
        algorithms = tuple(FAMILIES.get(fields["in"], fields["in"]).split())
        values = tuple(fields.get("values", [True]))
        rest = {key: fields[key] for key in ("group", "stepped", "rescales") if key in fields}
        entries[name] = Entry(name, algorithms, kind, fields[kind], values, **rest)
    return entries


CATALOGUE = _read()


def entries(algorithm: str) -> list[Entry]:
    return [entry for entry in CATALOGUE.values() if algorithm in entry.algorithms]


def without(departures: Departures, name: str) -> Departures:
    return {key: value for key, value in departures.items() if key != name}


def including(departures: Departures, name: str, value: float) -> Departures:
    """The departures with this one added, replacing any other of its group."""
    group = CATALOGUE[name].group
    kept = {x: v for x, v in departures.items() if group is None or CATALOGUE[x].group != group}
    return kept | {name: value}
