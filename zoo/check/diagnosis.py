"""From what a port did to a report: what is certain, what is left, and what could not be seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from zoo.check import catalogue, search
from zoo.check.catalogue import CATALOGUE, Departures, Entry, including, without
from zoo.check.evidence import TOLERANCE, Evidence, gather, ranges
from zoo.check.port_side import design
from zoo.check.report import Departure, Place, PortReport

UNREAD = {
    "max_grad_norm": "gradient clipping, since the adapter never reads setup.max_grad_norm",
    "order": "minibatches, since the adapter never reads batch.order",
    "target_kl": "early stopping, since the adapter never reads setup.target_kl",
    "noise": "the target action's noise, since the adapter never reads batch.noise",
    "weight": "importance weights, since the adapter never reads batch.weight",
}
DECISIVE = 4  # within the tolerance, an explanation wins if its residue is this many times smaller


@np.errstate(all="ignore")  # a wrong candidate may well overflow
def diagnose(algorithm: str, seed: int, observed: dict[str, Any]) -> PortReport:
    evidence, unread = gather(algorithm, seed, observed)
    entries = catalogue.entries(algorithm)
    untried = [UNREAD[name] for name in unread] + [
        f"{kind} actions, which the adapter does not take"
        for kind in design.ACTIONS[algorithm]
        if kind not in observed["declared"]["actions"]
    ]
    if algorithm == "ppo":
        untried.append("a short last minibatch, and early stopping between two minibatches")
    report = _explain(algorithm, evidence, entries)
    named = {x.name: True if x.value is None else x.value for x in report.departures}
    for quantity, (least, greatest) in ranges(evidence, named).items():
        untried.append(f"{quantity} outside the range {least:.3g} to {greatest:.3g}")
    return replace(report, untried=untried, unread=unread)


def _explain(algorithm: str, evidence: list[Evidence], entries: list[Entry]) -> PortReport:
    found = search.search(evidence, entries)
    if not search.fits(evidence, found):
        supported = _supported(evidence, found)
        kinked = [x for x in evidence if not x.fits(supported)]
        if len(kinked) > 1 or not all(x.rounding_explains(supported) for x in kinked):
            return _partial(algorithm, evidence, found)
        evidence, found = [x for x in evidence if x.fits(supported)], supported

    found = _with_faint(evidence, search.simplify(evidence, found, entries), entries)
    others = [entry for entry in entries if entry.name not in found]
    limit = DECISIVE * _residue(evidence, found)
    hidden = [x.name for x in others if _could_have(evidence, found, x, limit)]
    departures = []
    for name in sorted(found, key=list(CATALOGUE).index):
        rest = without(found, name)
        rivals = [x.name for x in others if _could_have(evidence, rest, x, limit)]
        departures.append(_describe(name, found[name], evidence, rivals))
    gap = max(x.gap for x in search.differences(evidence, found))
    groups = {CATALOGUE[name].group for name in found} - {None}
    hidden = [name for name in hidden if CATALOGUE[name].group not in groups]
    return PortReport(algorithm, departures, gap, not_ruled_out=hidden)


def _residue(evidence: list[Evidence], departures: Departures) -> float:
    """The mean absolute difference. A mean square would be dominated by a few weights' rounding."""
    values = np.concatenate([x.values for x in search.differences(evidence, departures)])
    return float(np.abs(values).mean())


def _with_faint(evidence: list[Evidence], found: Departures, entries: list[Entry]) -> Departures:
    """Add departures whose effect is within the tolerance, but explains most of the residue."""
    left = _residue(evidence, found)
    for entry in entries:
        if entry.values == (True,) and entry.name not in found:
            more = including(found, entry.name, True)
            if search.fits(evidence, more) and DECISIVE * (less := _residue(evidence, more)) < left:
                found, left = more, less
    return found


def _could_have(evidence: list[Evidence], found: Departures, entry: Entry, limit: float) -> bool:
    """Whether the evidence would look the same with this departure too, up to this residue."""
    settings = evidence[0].trial.settings
    if entry.name == f"{settings['activation']}_activation":
        return False  # it is the declared activation
    if entry.name == "approximate_gelu" and settings["activation"] != "gelu":
        return False
    accounts = [
        including(found, entry.name, value)
        for value in entry.values
        if any(x.trial.settings.get(entry.name) != value for x in evidence)
    ]
    return any(search.fits(evidence, x) and _residue(evidence, x) <= limit for x in accounts)


def _matched(evidence: list[Evidence], departures: Departures) -> set[tuple[str, str]]:
    """The trials and networks in which the reference matches the port at every update."""
    matched = set()
    for trial in evidence:
        wrong = {x.network for x in trial.differences(departures) if x.gap > TOLERANCE}
        matched |= {(trial.trial.name, name) for name in trial.trial.shapes if name not in wrong}
    return matched


def _supported(evidence: list[Evidence], nearest: Departures) -> Departures:
    """Keep the departures that some network needs in order to match throughout a trial."""
    kept = nearest
    for name in reversed(nearest):
        if _matched(evidence, kept) <= _matched(evidence, without(kept, name)):
            kept = without(kept, name)
    return kept


def _partial(algorithm: str, evidence: list[Evidence], nearest: Departures) -> PortReport:
    """A report for a partial match. It names only departures supported without any loss rescaling.

    The early-stopping trial gives no support, since any change to the policy may move the critic's
    last step.
    """
    unscaled = {name: value for name, value in nearest.items() if not CATALOGUE[name].rescales}
    certain = _supported([x for x in evidence if x.trial.needs != "target_kl"], unscaled)
    left = [(x.trial.name, y) for x in evidence for y in x.differences(certain)]
    trial, first = next(x for x in left if x[1].gap > TOLERANCE)
    wrong = {x.network for _, x in left if x.gap > TOLERANCE}
    return PortReport(
        algorithm,
        [_describe(name, certain[name], evidence, []) for name in certain],
        max(x.gap for _, x in left),
        first=Place(trial, first.stage, first.network, first.gap),
        matching=[x for x in dict.fromkeys(x.network for _, x in left) if x not in wrong],
        guesses=[name for name in nearest if name not in certain],
    )


def _describe(name: str, value: float, evidence: list[Evidence], rivals: list[str]) -> Departure:
    entry = CATALOGUE[name]
    explanation = entry.explanation.format(f"{value:.4g}")
    if entry.kind == "number":
        declared = {x.trial.settings[name.removeprefix("critic_")] for x in evidence}
        stated = f"says {declared.pop():g}" if len(declared) == 1 else "says otherwise"
        explanation = f"{explanation.removesuffix('.')}, though the setup {stated}."
    return Departure(name, entry.kind, explanation, None if value is True else value, rivals)
