"""One library on one workload: python -m benchmarks.speed.measure LIBRARY WORKLOAD

WORKLOAD is a `Workload` as JSON. The process answers with a line of JSON once it has made its first
update, and again after each order on its input: "turn" or "finish".
"""

import json
import os
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.speed import libraries
from benchmarks.speed.libraries import Work
from benchmarks.speed.workloads import Workload

TURN_SECONDS = 0.6
WORKERS_START = 3.0  # seconds, after which worker processes have joined in the stepping
CORES = len(os.sched_getaffinity(0))
Say = Callable[[dict[str, Any]], None]


class Timer:
    """It asks for work in pieces that are long enough for the cost of a call not to matter."""

    def __init__(self, work: Work) -> None:
        self.work, self.count = work, 1

    def rate(self, least: float = TURN_SECONDS) -> float:
        done, seconds = 0, 0.0
        while seconds < least:
            start = time.perf_counter()
            size = self.work(self.count)
            took = time.perf_counter() - start
            if took < TURN_SECONDS / 6:
                self.count *= 2
            done, seconds = done + size, seconds + took
        return done / seconds


def take_turns(ways: dict[str, Work], say: Say, settling: float = 0.0) -> dict[str, list[float]]:
    """The rate of each way in each turn. The first turn follows `settling` seconds of work."""
    timers, rates = {name: Timer(work) for name, work in ways.items()}, defaultdict(list)
    say({})
    while input() != "finish":
        for name, timer in timers.items():
            if settling and not rates[name]:
                timer.rate(settling)
            rates[name].append(timer.rate())
        say({})
    return rates


def ours(backend: str, workload: Workload, say: Say) -> dict[str, Any]:
    with libraries.our_agent(backend, workload) as agent:
        settling = WORKERS_START if workload.settings["n_envs"] > 1 else 0.0
        rates = take_turns({"rates": libraries.our_work(agent, workload)}, say, settling)
        return rates | {"threads": agent.options.threads, "compiled": agent.options.compile}


def stable_baselines3(workload: Workload, say: Say) -> dict[str, Any]:
    """It tries one thread and all, and keeps the better."""
    model = libraries.peer_model("stable_baselines3", workload)
    import torch

    def on_threads(threads: int, count: int) -> int:
        torch.set_num_threads(threads)
        return work(count)

    torch.set_num_threads(1)
    work = libraries.peer_work(model, workload)
    tried = take_turns({str(n): partial(on_threads, n) for n in {1, CORES}}, say)
    if not tried:
        return {}
    best = max(tried, key=lambda threads: sum(tried[threads]))
    has_delayed_steps = workload.interface == "learn" and not workload.on_policy
    products = libraries.multiplications(work, 6 if has_delayed_steps else 1)
    return {"rates": tried[best], "threads": int(best), "multiplications": products}


def measured(library: str, workload: Workload, say: Say) -> dict[str, Any]:
    match library:
        case "sb3":
            return stable_baselines3(workload, say)
        case "sbx":
            work = libraries.peer_work(libraries.peer_model("sbx", workload), workload)
            return take_turns({"rates": work}, say)
        case "rltools":
            return take_turns({"rates": libraries.rltools_work(workload)}, say)
        case "limit":
            steps, products = libraries.environment_work(workload), libraries.product_work()
            return take_turns({"environment": steps, "products": products}, say)
    return ours(library, workload, say)


def main(library: str, workload: Workload) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer

    def say(answer: dict[str, Any]) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    result = measured(library, workload, say)
    say(result | {"peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024})
    os._exit(0)  # or the next workload would share the machine with this one's shutdown


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])))
