"""Check 5: the two compilers' float32 updates, which use kernels that float64 never reaches."""

from dataclasses import replace

from zoo.parity import cases
from zoo.parity.pair import Pair, Trial, across
from zoo.parity.results import Result
from zoo.parity.tasks import Task
from zoo.training.run_length import default_length

CASES = ("random", "all terminal", "clipping active")
# Overrides of the built-in options, for small matmuls in layer 1 and large ones in layer 2.
WIDE = {
    "net_arch": (256, 192),
    "batch_size": 128,
    "activation": "tanh",  # with this many ReLUs, rounding error would flip some on or off
    "adam_eps": 1e-5,  # stops Adam from amplifying a gradient that is only rounding error
}
WIDE_ROLLOUT = {"n_steps": 32, "n_envs": 4}


def check(pair: Pair, task: Task) -> list[Result]:
    """A built-in task is widened. Any other is checked only if `zoo train` would compile it."""
    if task.built_in and task.options.get("compile") is not False:
        fields = type(task.plan.options).model_fields
        wide = WIDE | WIDE_ROLLOUT if "gae_lambda" in fields else WIDE
        task = replace(task, options=task.options | {k: x for k, x in wide.items() if k in fields})
        steps = 2**40  # long enough to be compiled wherever there is a compiler
    else:
        steps = default_length(task.plan)
    pair.open(task.name, task.algorithm("float32"), steps)
    if not pair.compiled:
        return []
    result = Result("compiled", " and ".join(pair.compiled), "float32", pair.limit)
    for name in CASES:
        case = cases.make(pair.algorithm, name)
        trial = Trial(pair.packing.pack(case.state), case.batch, case.rates, across("update"))
        result.judge(pair, pair.slowed(trial), name)
        result.count += 1
    for backend in pair.compiled:
        if not pair.remotes[backend].call("is_compiled"):
            result.note({"it fell back to the uncompiled step": float("inf")}, backend)
    return [result]
