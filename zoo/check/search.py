"""Looks for the fewest departures with which the reference does what the port did.

It is a best-first search. A candidate's neighbours, which differ from it by one departure, are
screened on one trial that it fails, and the best of them are then scored on all the trials.
"""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from zoo.check.catalogue import CATALOGUE, Departures, Entry, including, without
from zoo.check.evidence import TOLERANCE, Difference, Evidence
from zoo.check.port_side.design import UNCLIPPED

# Counted in gradient steps of the reference, not time, so every machine gets the same result.
BUDGET, PATIENCE = 70_000, 20_000  # in total, and since the last significant gain
GAIN = 0.3
SHORTLIST = 8
USUALLY_SET = "learning_rate", "adam_eps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "tau"
PRICE = 0.05  # the fall in misfit that one more departure must bring


def differences(evidence: Sequence[Evidence], departures: Departures) -> list[Difference]:
    return [x for trial in evidence for x in trial.differences(departures)]


def fits(evidence: Sequence[Evidence], departures: Departures) -> bool:
    return all(trial.fits(departures) for trial in evidence)


def misfit(found: list[Difference]) -> float:
    """A mean of logs, so that matching some weights exactly counts even if others are far off."""
    values = np.concatenate([x.values for x in found])
    total = np.log(np.abs(values) + TOLERANCE / 10).mean()
    total += np.log(np.array([x.gap for x in found]) + TOLERANCE / 10).mean()
    return float(total) / 2 if np.isfinite(total) else np.inf


def price(departures: Departures) -> float:
    """A setting that is not as declared costs more, so that a named departure wins a tie."""
    return PRICE * sum(1.5 if CATALOGUE[name].kind == "number" else 1 for name in departures)


def refine(
    evidence: Sequence[Evidence], departures: Departures, names: list[str], rounds: int
) -> tuple[float, Departures]:
    """Fit these departures' numbers. Also gives the misfit that is left."""
    stepped = [name for name in names if CATALOGUE[name].stepped and rounds]
    smooth = [name for name in names if name not in stepped]
    best, departures = _gauss_newton(evidence, departures, smooth, rounds)
    for name, ratio in itertools.product(stepped, (1.3, 1.14, 1.07, 1.035, 1.017, 1.008, 1.004)):
        for value in (departures[name] * ratio, departures[name] / ratio):
            if (score := misfit(differences(evidence, departures | {name: value}))) < best:
                best, departures = score, departures | {name: value}
    return best, departures


def _gauss_newton(
    evidence: Sequence[Evidence], departures: Departures, names: list[str], rounds: int
) -> tuple[float, Departures]:
    """Fit the numbers in log space, weighting most the networks that already nearly match."""
    found = differences(evidence, departures)
    best = misfit(found)
    for _ in range(rounds if names else 0):
        weights = np.concatenate([np.full(len(x.values), 1 / (x.gap + TOLERANCE)) for x in found])
        residual = _vector(found)
        nudged = [differences(evidence, departures | {x: departures[x] * 0.9999}) for x in names]
        jacobian = np.stack([(residual - _vector(x)) * weights / 1e-4 for x in nudged], axis=1)
        if not np.isfinite(jacobian).all() or not jacobian.any():
            break
        step = np.linalg.lstsq(jacobian, -residual * weights, rcond=1e-6)[0].clip(-1.5, 1.5)
        for share in (1.0, 0.3):
            factors = zip(names, np.exp(share * step).tolist(), strict=True)
            moved = departures | {name: departures[name] * factor for name, factor in factors}
            found = differences(evidence, moved)
            if (score := misfit(found)) < best:
                break
        else:
            break
        gain, best, departures = best - score, score, moved
        if gain < 0.01:
            break
    return best, departures


def _vector(found: list[Difference]) -> np.ndarray:
    return np.concatenate([x.values for x in found])


def _numbers(departures: Departures) -> list[str]:
    return [name for name, value in departures.items() if CATALOGUE[name].fitted and value]


def _refitted(
    focus: Evidence, departures: Departures, entries: list[Entry]
) -> Iterator[tuple[float, Departures]]:
    """Candidates with several settings fitted at once, since one wrong number can mimic another."""

    def fit(start: Departures, names: list[str]) -> tuple[float, Departures]:
        declared = {name: focus.trial.settings[name] for name in names}
        start = declared | start
        fitted = refine([focus], start, [name for name in names if start[name]], 8)[1]
        same = [x for x in names if math.isclose(fitted[x], declared[x], rel_tol=5e-3)]
        return refine([focus], {x: fitted[x] for x in fitted if x not in same}, [], 0)

    taken = {CATALOGUE[name].group for name in departures if name not in USUALLY_SET} - {None}
    free = [x.name for x in entries if x.name in USUALLY_SET and x.group not in taken]
    yield fit(departures, free)
    yield fit(departures | {x: CATALOGUE[x].values[0] for x in free if x != "learning_rate"}, free)
    unscaled = {x: value for x, value in departures.items() if not CATALOGUE[x].rescales}
    for entry in entries:
        if entry.rescales and not entry.fitted and unscaled != departures:
            yield refine([focus], unscaled | {entry.name: True}, [], 0)
            yield fit(departures | {entry.name: True}, free)
        if entry.group == "optimizer":
            swapped = including(departures, entry.name, entry.values[0])
            yield fit(swapped, ["learning_rate", "adam_eps"])


def _neighbours(
    focus: Evidence, departures: Departures, entries: list[Entry]
) -> Iterator[tuple[float, Departures]]:
    """Each candidate that is one departure away, with its misfit on this trial."""
    yield from _refitted(focus, departures, entries)
    for entry in entries:
        if entry.name in departures:
            yield refine([focus], without(departures, entry.name), [], 0)
        tried = [
            refine([focus], including(departures, entry.name, value), [], 0)
            for value in entry.values
            if departures.get(entry.name) != value
        ]
        if not tried:
            continue
        yield (usual := min(tried, key=lambda x: x[0]))
        if entry.fitted:
            declared = focus.trial.settings.get(entry.name.removeprefix("critic_")) or 0
            near = declared and declared < UNCLIPPED and not entry.stepped
            start = including(departures, entry.name, float(declared)) if near else usual[1]
            if start[entry.name]:
                yield refine([focus], start, [entry.name], 4)


def search(evidence: list[Evidence], entries: list[Entry]) -> Departures:
    """Departures that fit all the evidence or, failing that, the nearest that were found."""
    if fits(evidence, {}):
        return {}
    ticket, seen = itertools.count(), {_key({})}
    best: tuple[float, Departures] = misfit(differences(evidence, {})), {}
    queue: list[tuple[float, int, int, Departures]] = [(best[0], next(ticket), 0, {})]
    limit = PATIENCE
    while queue and (spent := sum(x.steps for x in evidence)) < min(limit, BUDGET):
        score, _, turn, departures = heapq.heappop(queue)
        failed = [x for x in evidence if not x.fits(departures)]
        if turn + 1 < len(failed):  # it may come up again, to be screened on its next trial
            heapq.heappush(queue, (score + PRICE, next(ticket), turn + 1, departures))
        unchanged = misfit(differences([failed[turn]], departures))
        screened = sorted(
            (
                (value + price(candidate), candidate)
                for value, candidate in _neighbours(failed[turn], departures, entries)
                if _key(candidate) not in seen
                and (value < unchanged - PRICE / 2 or len(candidate) < len(departures))
            ),
            key=lambda x: x[0],
        )
        for rank, (_, candidate) in enumerate(screened[:SHORTLIST]):
            seen.add(_key(candidate))
            rounds = 4 if rank < 2 else 0
            value, candidate = refine(evidence, candidate, _numbers(candidate), rounds)
            if fits(evidence, candidate):
                return candidate
            value += price(candidate)
            heapq.heappush(queue, (value, next(ticket), 0, candidate))
            if value < best[0] - GAIN:
                limit = spent + PATIENCE
            best = min(best, (value, candidate), key=lambda x: x[0])
    return best[1]


def _key(departures: Departures) -> frozenset[tuple[str, str]]:
    return frozenset((name, f"{value:.2g}") for name, value in departures.items())


def simplify(evidence: list[Evidence], departures: Departures, entries: list[Entry]) -> Departures:
    """The simplest explanation that still fits: fewest departures, usual values, round numbers."""
    departures = refine(evidence, departures, _numbers(departures), 4)[1]
    while True:
        plainer = (x for x in _plainer(evidence, departures, entries) if fits(evidence, x))
        if (found := next(plainer, None)) is None:
            break
        departures = found
    for name in _numbers(departures):
        rounded = [float(f"{departures[name]:.{digits}g}") for digits in range(1, 6)]
        values = *CATALOGUE[name].values, *rounded, departures[name]
        tried = (departures | {name: value} for value in values)
        departures = next((x for x in tried if fits(evidence, x)), departures)
    return departures


def _plainer(
    evidence: list[Evidence], departures: Departures, entries: list[Entry]
) -> Iterator[Departures]:
    """Explanations with one departure fewer, or with one in place of two or of a later one."""
    rank = {entry.name: index for index, entry in enumerate(entries)}
    for name in departures:
        yield (fewer := without(departures, name))
        yield refine(evidence, fewer, _numbers(fewer), 3)[1]
    for dropped in [*itertools.combinations(departures, 2), *((x,) for x in departures)]:
        rest = {name: value for name, value in departures.items() if name not in dropped}
        for entry in entries if len(dropped) == 2 else entries[: rank[dropped[0]]]:
            if entry.name not in departures:
                yield from (including(rest, entry.name, value) for value in entry.values)
