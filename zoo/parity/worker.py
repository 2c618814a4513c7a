"""What runs in a backend's process: learners, called from whatever state they are handed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm
from zoo.algorithms.compiling import compile_as_asked
from zoo.errors import BackendError
from zoo.parity.gaps import CARRIED, Call, Gaps, Outcome, Packing, largest
from zoo.parity.subject import Subject
from zoo.seam import Array, Arrays, Learner, Rates, Shapes, part

CHUNK_BYTES = 2**21  # of states per message, so that the follower starts before the leader ends
NUDGES = 8


@dataclass
class Chunk:
    """Some of the calls that make up the leader's update. The last chunk has its result."""

    calls: list[tuple[Call, Outcome]] = field(default_factory=list)
    result: Arrays | None = None
    whole: Gaps | None = None  # one call for all the steps, against the steps taken singly


class BackendRunner:
    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.learners: dict[str, Learner] = {}  # tracing and compiling are slow, so they are kept
        self.loaded: Array | None = None  # the packed state that the learner now holds

    def open(
        self, name: str, options: dict[str, Any], shapes: Shapes, binned: int, steps: int
    ) -> bool:
        """Load an algorithm, compiled if `zoo train` would compile it. Returns whether it is."""
        kind = registry.algorithm(name)  # by name: pickle might not find a user's class here
        algorithm = kind(kind.options_type.model_construct(**options), shapes, binned)
        key, wanted = repr((name, algorithm.setup)), algorithm.options.compile
        if key not in self.learners:
            self.learners[key] = registry.learner(name, self.backend, algorithm.setup)
        self.algorithm, self.learner = algorithm, self.learners[key]
        self.packing, self.loaded, self.acting = Packing(algorithm), None, algorithm.acting_weights
        compile_as_asked(self.learner, algorithm, wanted, steps)
        if wanted and not self.learner.compiled:
            raise BackendError(
                f"The {self.backend} backend cannot compile here, so its compiled code cannot be "
                "checked. Install a C++ compiler, or set compile to false."
            )
        return self.learner.compiled

    def open_encoder(self, options: dict[str, Any], space: dict[str, Any]) -> Arrays:
        """Load the user's encoder for this backend. Returns its initial weights."""
        self.subject = Subject(self.backend, options, space)
        return self.subject.first

    def observe_encoder(self, weights: Arrays) -> Any:
        return self.subject.observe(weights)

    def is_compiled(self) -> bool:
        """False again if a compiled step has failed since `open`, and the plain one took over."""
        return self.learner.compiled

    def _load(self, state: Array) -> None:
        if state is not self.loaded:
            self.learner.import_state(self.packing.unpack(state))
            self.loaded = state

    def repeat(self, before: Array, call: Call) -> Outcome:
        """Make one call from this state."""
        if call.method == "singly":
            steps = [done for done in self._singly(before, call) if done[0].method == "step"]
            return self._combined([x.outputs for _, x in steps], steps[-1][1].state)
        if call.method == "spec":
            return self._by_spec(before, call)
        self._load(before)
        outputs = self._call(call)
        if call.method == "update":
            outputs[CARRIED] = _joined([outputs.pop(name) for name in self.acting])
        self.loaded = self.packing.pack(self.learner.export_state())
        return Outcome(outputs, self.loaded)

    def _call(self, call: Call) -> Arrays:
        batch = dict(sorted(call.batch.items()))  # another order of keys would be compiled again
        more: dict[str, list[Any]] = {
            "gradients": [call.rates],
            "step": [call.rates],
            "update": [call.rates, self.acting],
        }
        outputs = getattr(self.learner, call.method)(batch, *more.get(call.method, ()))
        named = outputs if isinstance(outputs, dict) else {call.method: outputs}
        return {key: np.array(x) for key, x in named.items()}  # the backend may reuse its arrays

    def _combined(self, steps: list[Arrays], state: Array) -> Outcome:
        """What `update` returns: each scalar's mean, each step's TD errors, the acting weights."""
        stacked = {key: np.stack([outputs[key] for outputs in steps]) for key in steps[0]}
        outputs = {key: x if x.ndim > 1 else x.mean() for key, x in stacked.items()}
        outputs[CARRIED] = _joined([self.packing.view(state, name) for name in self.acting])
        return Outcome(outputs, state)

    def _by_spec(self, before: Array, call: Call) -> Outcome:
        """The spec's clipping, Adam and target updates, on this backend's gradients."""

        def differentiate(state: Arrays) -> Arrays:
            asked = replace(call, method="gradients")
            return part(self.repeat(self.packing.pack(state), asked).outputs, "grad")

        spec, setup = self.algorithm.spec, self.algorithm.setup
        after = spec.step(setup, self.packing.unpack(before), call.batch, call.rates, differentiate)
        return Outcome({}, self.packing.pack(after))

    def _singly(self, state: Array, update: Call) -> Iterator[tuple[Call, Outcome]]:
        """Run an update as its individual calls, each from the state that the last one left."""
        estimates: list[tuple[Call, Outcome]] = []

        def estimate() -> Arrays:
            call = replace(update, method="estimate")
            estimates.append((call, self.repeat(state, call)))
            return estimates[-1][1].outputs

        for minibatch in self.algorithm.minibatches(update.batch, estimate):
            yield from estimates
            estimates.clear()
            call = Call("step", minibatch, update.rates)
            outcome = self.repeat(state, call)
            state = outcome.state
            yield call, outcome
            if self.algorithm.stops_update(outcome.outputs):
                return

    def sensitivity(self, before: Array, call: Call) -> Gaps:
        """How far this backend's own result moves when its inputs move by their last bit."""
        rng, dtype = np.random.default_rng(0), self.packing.dtype

        def nudged(x: Array) -> Array:
            if np.asarray(x).dtype.kind != "f":
                return x
            return np.asarray(x * (1 + np.finfo(dtype).eps * rng.integers(-1, 2, x.shape)), dtype)

        own, counts, moved = self.repeat(before, call), self.packing.counts, []
        for _ in range(NUDGES):
            state = np.concatenate([before[:counts], nudged(before[counts:])])
            batch = {key: nudged(x) for key, x in call.batch.items()}
            outcome = self.repeat(state, replace(call, batch=batch))
            moved.append(self.packing.gaps(before, own, outcome))
        return {name: max(gaps[name] for gaps in moved) for name in moved[0]}

    def start(self, state: Array) -> None:
        """Begin a run, to lead or to follow."""
        self.now = state

    def infer(self, obs: Arrays) -> Arrays:
        self._load(self.now)
        return self.learner.infer(obs)

    def train(self, batch: Arrays, rates: Rates) -> Arrays:
        """An ordinary update, which also returns the acting weights."""
        self._load(self.now)
        return self._call(Call("update", batch, rates))

    def weights(self) -> Arrays:
        self._load(self.now)
        return self.learner.snapshot(list(self.algorithm.weight_shapes))

    def lead(self, batch: Arrays, rates: Rates) -> Chunk:
        """Begin an update, a gradient step at a time. `more` gives the rest of it."""
        self.chunks = self._chunks(Call("update", batch, rates))
        return self.more()

    def more(self) -> Chunk:
        return next(self.chunks)

    def _chunks(self, update: Call) -> Iterator[Chunk]:
        before = self.now
        whole = self.repeat(before, update)
        if steps_in(self.algorithm, update.batch) == 1:
            self.now = whole.state
            yield Chunk([(update, whole)], whole.outputs)
            return
        chunk, steps = Chunk(), []
        for call, outcome in self._singly(before, update):
            if len(chunk.calls) * before.nbytes >= CHUNK_BYTES:
                yield chunk
                chunk = Chunk()
            chunk.calls.append((call, outcome))
            steps += [outcome.outputs] * (call.method == "step")
            self.now = outcome.state
        singly = self._combined(steps, self.now)
        chunk.result, chunk.whole = (
            singly.outputs,
            self.packing.gaps(before, *common(whole, singly)),
        )
        yield chunk

    def follow(self, calls: list[tuple[Call, Outcome]]) -> list[tuple[str, float]]:
        """Repeat each of the leader's calls from the leader's state. Returns the largest gaps."""
        found = []
        for call, theirs in calls:
            found.append(largest(self.packing.gaps(self.now, theirs, self.repeat(self.now, call))))
            self.now = theirs.state
        return found


def steps_in(algorithm: Algorithm[Any], batch: Arrays) -> int:
    """The gradient steps of an update that does not stop early."""
    return sum(1 for _ in algorithm.minibatches(batch, dict))


def common(a: Outcome, b: Outcome) -> tuple[Outcome, Outcome]:
    """Both outcomes, with only the outputs that `b` has. `b` is another route to `a`'s result."""
    return Outcome({key: x for key, x in a.outputs.items() if key in b.outputs}, a.state), b


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate(arrays, axis=None)
