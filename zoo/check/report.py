"""What a check found, as an object, as text and as JSON."""

import math
import sys
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

TITLES = {"bdq": "Branching DQN", "dqn": "Double DQN"}
NEVER = (
    "acting and exploration, initial weights, normalisers, schedules, drawing from replay, "
    "and anything that starts after the first few updates"
)


@dataclass(frozen=True)
class Departure:
    name: str
    kind: str  # "mistake", "choice", or "number": a setting that is not the declared one
    explanation: str
    value: float | None  # its number, if it has one
    alternatives: list[str]  # departures that would explain the port as well in its place


@dataclass(frozen=True)
class Place:
    """Where an unexplained difference first shows."""

    trial: str
    stage: str  # "update 2", or an optional method such as "gradients"
    network: str
    gap: float


@dataclass(frozen=True, repr=False)
class PortReport:
    """The result of a check. It is true if the port matches, apart from allowed departures."""

    algorithm: str
    departures: list[Departure]
    gap: float  # the largest that is left with those departures, in full steps of Adam
    first: Place | None = None
    matching: list[str] = field(default_factory=list)  # networks with nothing unexplained
    guesses: list[str] = field(default_factory=list)  # they narrow the gap, but do not close it
    untried: list[str] = field(default_factory=list)
    not_ruled_out: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # unread inputs, whose trials were skipped
    allowed: tuple[str, ...] = ()
    strict: bool = False  # whether anything unread fails the check

    @property
    def unexplained(self) -> float:
        """The gap that is left, or 0 if rounding accounts for it."""
        return self.gap if self.first else 0.0

    @property
    def names(self) -> list[str]:
        return [departure.name for departure in self.departures]

    @property
    def same(self) -> bool:
        return not self.departures and not self.first

    def __bool__(self) -> bool:
        if self.strict and self.unread:
            return False
        return not self.first and set(self.names) <= set(self.allowed)

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = asdict(self) | {"same": self.same, "passed": bool(self)}
        fields["unexplained"] = self.unexplained
        for numbers in (fields, fields["first"] or {}):  # JSON has no infinity
            numbers |= {key: sys.float_info.max for key, x in numbers.items() if x == math.inf}
        return fields | {"untried": [*self.untried, NEVER]}

    def __repr__(self) -> str:
        """What fails the check comes first, since pytest shortens a long one."""
        parts = []
        if refused := [name for name in self.names if name not in self.allowed]:
            parts.append(f"NOT ALLOWED: {', '.join(refused)}")
        if self.first:
            parts.append(f"UNEXPLAINED: a gap of {self.gap:.2g}, first in {self.first.network!r}")
        if self.strict and self.unread:
            parts.append(f"NEVER READ: {', '.join(self.unread)}")
        if allowed := [name for name in self.names if name in self.allowed]:
            parts.append(f"allowed: {', '.join(allowed)}")
        return f"<{self.algorithm}: {'; '.join(parts) or 'no difference found'}>"

    def __str__(self) -> str:
        paragraphs = [self._headline(), *map(self._item, self.departures)]
        if self.first:
            paragraphs.append(self._unexplained(self.first))
        if self.strict and self.unread:
            names = ", ".join(self.unread)
            paragraphs.append(_fill(f"The strict check fails, as the adapter never reads {names}."))
        if self.not_ruled_out:
            names = ", ".join(self.not_ruled_out)
            paragraphs.append(_fill(f"These would not have shown, and are not ruled out: {names}."))
        untried = [_fill(x, "  - ", "    ") for x in [*self.untried, NEVER]]
        return "\n\n".join([*paragraphs, "\n".join(["Not exercised:", *untried])])

    def _headline(self) -> str:
        title, count = TITLES.get(self.algorithm, self.algorithm.upper()), len(self.departures)
        departures = f"{count} departure{'' if count == 1 else 's'}"
        if self.first:
            named = f"{departures}, and by something" if count else "something"
            return f"This differs from {title} by {named} that the catalogue does not explain."
        if hidden := len(self.not_ruled_out):
            found = f"{departures} from {title}" if count else f"no departure from {title}"
            more = " more" if count else ""
            return f"The trials found {found}, but could not rule out {hidden}{more}."
        verdict = f"except for {departures}" if count else "in all that the trials exercised"
        return f"This is {title}, {verdict}."

    def _item(self, departure: Departure) -> str:
        text = departure.explanation
        if departure.alternatives:
            text += f" The trials cannot tell this from {' or '.join(departure.alternatives)}."
        kind = departure.kind + (", allowed" if departure.name in self.allowed else "")
        return f"  {departure.name} ({kind})\n{_fill(text, '    ', '    ')}"

    def _unexplained(self, first: Place) -> str:
        text = (
            f"Unexplained: a gap of up to {self.gap:.2g} of a step. It first shows in "
            f"{first.network!r}, in {first.stage} of the trial '{first.trial}'."
        )
        if self.matching:
            text += f" These match throughout: {', '.join(self.matching)}."
        if self.guesses:
            text += f" These narrow the gap, but are only guesses: {', '.join(self.guesses)}."
        return _fill(text)


def _fill(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, 96, initial_indent=first, subsequent_indent=rest)
