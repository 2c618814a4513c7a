"""Check 3: one backend trains, and the other repeats each gradient step from the same state."""

from contextlib import suppress
from dataclasses import dataclass

from zoo.errors import NonFiniteError, ZooError
from zoo.parity.gaps import CARRIED, Call, Gaps, Outcome, largest
from zoo.parity.pair import Pair, Trial
from zoo.parity.results import Result
from zoo.parity.tasks import StandIn, Task
from zoo.seam import Array, Arrays, Rates


@dataclass(frozen=True)
class Sent:
    """Calls that the follower is repeating while the leader goes on."""

    update: int
    before: Array
    calls: list[tuple[Call, Outcome]]


class Shadow(StandIn):
    def __init__(self, pair: Pair, leader: str) -> None:
        super().__init__(pair.remotes[leader])
        self.pair, self.leader = pair, leader
        (self.follower,) = set(pair.remotes) - {leader}
        dtype = pair.algorithm.options.dtype
        limit = pair.limit if dtype == "float64" else None
        self.steps = Result("shadow", f"{leader} leads", dtype, limit)
        self.calls = Result("shadow", f"{leader}, whole calls", dtype, limit)
        self.gaps: list[float] = []  # one for each gradient step
        self.updates = 0
        self.sent: Sent | None = None

    def start(self, state: Arrays) -> None:
        self.weights, self.state = state, self.pair.packing.pack(state)
        self.pair.both("start", self.state)

    def learn(self, batch: Arrays, rates: Rates) -> Arrays:
        self.updates += 1
        before, chunk = self.state, self.remote.call("lead", batch, rates)
        while True:
            self.collect()
            self.pair.remotes[self.follower].send("follow", chunk.calls)
            self.sent = Sent(self.updates, self.state, chunk.calls)
            self.state = chunk.calls[-1][1].state
            if chunk.result is not None:
                break
            chunk = self.remote.call("more")
        if chunk.whole and self.calls.limit:
            ways = (self.leader, "update"), (self.leader, "singly")
            self._whole_call(chunk.whole, Trial(before, batch, rates, ways))
        acting = self.pair.algorithm.acting_weights
        self.weights = {name: self.pair.packing.view(self.state, name) for name in acting}
        return {key: x for key, x in chunk.result.items() if key != CARRIED}

    def collect(self) -> None:
        """Read the follower's findings on the calls last sent to it."""
        sent, self.sent = self.sent, None
        if sent is None:
            return
        before, steps = sent.before, self.steps
        found = self.pair.remotes[self.follower].receive()
        for (call, outcome), (name, gap) in zip(sent.calls, found, strict=True):
            if not steps.passed:
                return
            where = f"update {sent.update:,}, gradient step {steps.count + 1:,}"
            if steps.limit is None or gap <= steps.limit:
                steps.note({name: gap}, where)
            else:
                ways = (self.leader, call.method), (self.follower, call.method)
                self._again(steps, Trial(before, call.batch, call.rates, ways), {name: gap}, where)
            if call.method != "estimate":
                steps.count += 1
                self.gaps.append(gap)
            before = outcome.state

    def _again(self, result: Result, trial: Trial, seen: Gaps, where: str) -> None:
        """Re-run a gap over the limit. If it does not recur, a backend has hidden state."""
        excused = result.rounding
        result.judge(self.pair, trial, where)
        if result.passed and result.rounding == excused:
            result.note(seen, f"{where} (not repeatable)")
            result.trial = trial

    def _whole_call(self, gaps: Gaps, trial: Trial) -> None:
        calls, where = self.calls, f"update {self.updates:,}"
        calls.count += 1
        if largest(gaps)[1] <= self.pair.limit:
            calls.note(gaps, where)
            return
        self.collect()
        counts = {name: gap for name, gap in gaps.items() if name.startswith("adam.count.")}
        if any(counts.values()):
            self._again(calls, trial, counts, where)
        else:  # rounding accumulates over many steps, so repeat the call with smaller ones
            calls.judge(self.pair, self.pair.slowed(trial), f"{where}, slowed")

    def going(self, agent: object = None) -> bool:
        return self.steps.passed and self.calls.passed


def check(pair: Pair, task: Task, leader: str) -> list[Result]:
    shadow = Shadow(pair, leader)
    try:
        task.train(pair.algorithm.options.dtype, shadow, task.steps, shadow.going)
    except NonFiniteError:
        shadow.collect()
        if shadow.going():  # the backends agree, so the run itself has diverged
            raise
    except ZooError:
        with suppress(ZooError):
            shadow.collect()
        raise
    shadow.collect()
    shadow.steps.draw(shadow.gaps)
    return [shadow.steps, shadow.calls] if shadow.calls.count else [shadow.steps]
