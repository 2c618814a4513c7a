"""Compares the user's two encoders, given the same weights, and names the first layer to differ."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.algorithms.registry import BACKENDS
from zoo.errors import OptionError, ZooWarning
from zoo.parity.gaps import gap
from zoo.parity.pair import Pair
from zoo.parity.results import Result
from zoo.parity.subject import Behaviour
from zoo.parity.tasks import Task
from zoo.seam import Array, Arrays, LayerCall
from zoo.settings.options import Options, validate
from zoo.training.own import inputs, matching, record

LIMIT = 1e-6  # in float64. Some of Keras's own layers round their constants to float32.
SAME_PLACE = 1e-4  # the gap between two dropouts' inputs. At different places it is near 1.
Finding = tuple[float, str]  # a gap, and where it is


def classes(
    given: dict[str, Any], backends: Sequence[str], env: Any, checks: Sequence[str]
) -> dict[str, Any]:
    """The options that name the two classes, if there are any."""
    own = validate(Options, {k: given[k] for k in ("encoder", "encoder_kwargs") if k in given})
    if own.encoder is None and "encoder" not in checks:
        return {}
    if not isinstance(own.encoder, dict) or len(own.encoder) < 2 or len(backends) < 2:
        raise OptionError(
            "Parity compares two encoders, so it needs both backends and a class for each: "
            "--encoder torch=file:Class,tensorflow=file:Class, or a dict of them in Python."
        )
    if env is None and "env" not in given:
        raise OptionError("Name the algorithm and the environment that the encoders are for.")
    return {"encoder": own.encoder, "encoder_kwargs": own.encoder_kwargs}


def check(pair: Pair, task: Task, own: dict[str, Any]) -> Result:
    options = {key: getattr(task.plan.options, key) for key in Options.model_fields} | own
    first = pair.both("open_encoder", options, task.plan.observation_space)
    ours, theirs = (first[backend] for backend in BACKENDS)
    names = [own["encoder"][backend].rpartition(":")[2] for backend in BACKENDS]
    result = Result("encoder", " against ".join(names), "float64", LIMIT, task.name, task.env_name)
    result.count = inputs.EXAMPLE_ROWS
    try:
        pairs = matching.match(ours, theirs, ("PyTorch", "Keras"))
    except OptionError as error:
        result.gap, result.where, result.passed = math.inf, f"the weights. {error}", False
        return result
    ours = ours | record.probe_weights(ours)
    weights = zip(BACKENDS, (ours, matching.carried(pairs, ours, theirs)), strict=True)
    a, b = pair.each(*((backend, "observe_encoder", each) for backend, each in weights))
    for size, where in _findings(a, b, pairs):
        if size > result.gap:
            result.gap, result.where, result.passed = size, where, size <= LIMIT
        if not result.passed:
            break
    return result


def _findings(a: Behaviour, b: Behaviour, pairs: matching.Pairs) -> Iterator[Finding]:
    """Yield gaps, causes before effects. Hidden layers may differ if the features agree."""
    overall = gap(a.features, b.features)
    yield overall, _first_difference(a, b, pairs) if overall > LIMIT else "the features"
    for ours, theirs in pairs:
        both = f"{ours.name} in PyTorch and {theirs.name} in Keras"
        if (ours.name in a.gradients) != (theirs.name in b.gradients):
            yield math.inf, f"{both}: only one of them is trained"
    floor = max((float(np.abs(g).max(initial=0)) for g in a.gradients.values()), default=0.0)
    for size, both in reversed(list(_gaps(a.gradients, b.gradients, pairs, floor))):
        yield size, f"the gradient of {both}"
    yield from _dropout_findings(a, b)
    if (a.trained_features is None) != (b.trained_features is None):
        yield math.inf, "training mode, in which only one of them is random"
    if a.trained_features is not None:
        yield gap(a.trained_features, b.trained_features), "the features in training mode"
        # Not the variances: PyTorch's running one is unbiased, and no setting makes Keras's so.
        means = [pair for pair in pairs if pair[0].name.endswith("running_mean")]
        for size, both in _gaps(a.trained_weights, b.trained_weights, means, 0.0):
            yield size, f"{both}, after a step: Keras's momentum must be 1 less PyTorch's"


def _dropout_findings(a: Behaviour, b: Behaviour) -> Iterator[Finding]:
    """Each dropout needs a twin with the same rate at the same place, in any order of branches."""
    ours, theirs = ([call for call in x.calls if call.dropout] for x in (a, b))
    if a.trained_features is None and b.trained_features is None:
        for side, title in ((a, "PyTorch"), (b, "Keras")):
            if not any(call.dropout or "Noise" in call.kind for call in side.calls):
                warnings.warn(
                    f"Dropout was not compared: the {title} encoder draws random numbers in code "
                    "that parity cannot see. Use a dropout layer to have it compared.",
                    ZooWarning,
                    stacklevel=2,
                )
                return
    if sorted(x.dropout for x in ours) != sorted(x.dropout for x in theirs):
        listed = [", ".join(f"{x.path} {x.dropout}" for x in c) or "none" for c in (ours, theirs)]
        yield math.inf, f"the rates of dropout: {listed[0]} in PyTorch, and {listed[1]} in Keras"
        return
    alone = []
    for call in ours:
        twin = next((other for other in theirs if _same_dropout(call, other)), None)
        if twin is None:
            alone.append(call)
        theirs = [other for other in theirs if other is not twin]
    if alone:
        both = f"{_placed(alone[0], a)} in PyTorch, and {_placed(theirs[0], b)} in Keras"
        yield math.inf, f"the place of dropout: {both}"


def _same_dropout(ours: LayerCall, theirs: LayerCall) -> bool:
    """A dropout's input gives its place. It commutes with ReLU, scaling and layout changes."""

    def outline(x: Array) -> Array:
        positive = np.sort(np.maximum(x, 0) if x.max() > 0 else -x, axis=None)
        return positive / (positive[-1] or 1)

    if ours.dropout != theirs.dropout:
        return False
    if ours.given is None or theirs.given is None:
        return True
    return gap(outline(ours.given), outline(theirs.given)) <= SAME_PLACE


def _placed(call: LayerCall, side: Behaviour) -> str:
    index = next(i for i, other in enumerate(side.calls) if other is call)
    return f"{call.path} comes " + (f"after {_named(side.calls[index - 1])}" if index else "first")


def _gaps(a: Arrays, b: Arrays, pairs: matching.Pairs, floor: float) -> Iterator[Finding]:
    for ours, theirs in pairs:
        if ours.name in a and theirs.name in b:
            size = gap(ours.view(a[ours.name]), theirs.view(b[theirs.name]), floor)
            yield size, f"{ours.name} in PyTorch and {theirs.name} in Keras"


def _first_difference(a: Behaviour, b: Behaviour, pairs: matching.Pairs) -> str:
    """Locate the first difference. Layers with weights are matched, and the rest lie between."""
    i = j = 0
    for next_i, next_j in _corresponding(a.calls, b.calls, pairs):
        ours, theirs = a.calls[next_i], b.calls[next_j]
        both = f"{_named(ours)} in PyTorch and {_named(theirs)} in Keras"
        if not _same(ours.result, theirs.result):
            if _same(ours.given, theirs.given):
                return f"{both}: given the same input and weights, their outputs differ"
            between = a.calls[max(i - 1, 0) : next_i], b.calls[max(j - 1, 0) : next_j]
            return _between(*between, ours.given, theirs.given, f"the input of {both}")
        i, j = next_i + 1, next_j + 1
    between = a.calls[max(i - 1, 0) :], b.calls[max(j - 1, 0) :]
    return _between(*between, a.features, b.features, "the features")


def _corresponding(
    a: list[LayerCall], b: list[LayerCall], pairs: matching.Pairs
) -> Iterator[tuple[int, int]]:
    taken = set()
    for i, call in enumerate(a):
        twins = [theirs.name for ours, theirs in pairs if ours.name.startswith(f"{call.path}.")]
        for j, other in enumerate(b):
            if j not in taken and any(name.startswith(f"{other.path}.") for name in twins):
                taken.add(j)
                yield i, j
                break


def _between(
    a: list[LayerCall], b: list[LayerCall], ours: Array | None, theirs: Array | None, end: str
) -> str:
    """Name what makes `end` differ, among the layers since the last pair that agreed."""
    if _same_values(ours, theirs):
        return (
            f"{end}: the values are the same, in another order. After a convolution, PyTorch "
            "flattens channels first and Keras channels last, so permute one of them"
        )
    suspects = []
    for calls, others, last, title in ((a, b, theirs, "PyTorch"), (b, a, ours, "Keras")):
        known = [last, *(x for call in others for x in (call.given, call.result))]
        for call in calls:
            if not any(_same_values(call.result, x) for x in known):
                if any(_same_values(call.given, x) for x in known):
                    suspects.append(f"{_named(call)} in {title}")
                break
    if suspects:
        return f"{' and '.join(suspects)}, before {end}"
    return f"{end}: the code that leads up to there differs"


def _named(call: LayerCall) -> str:
    return f"{call.path} ({call.kind})"


def _same(ours: Array | None, theirs: Array | None) -> bool:
    """Whether two arrays match. PyTorch's may be channels-first, or have its batch second."""
    if ours is None or ours.ndim < 3:
        return gap(ours, theirs) <= LIMIT
    layouts = ours, np.moveaxis(ours, 1, -1), ours.swapaxes(0, 1)
    return any(gap(x, theirs) <= LIMIT for x in layouts)


def _same_values(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None:
        return False
    return gap(np.sort(a, axis=None), np.sort(b, axis=None)) <= LIMIT
