"""Every algorithm, and every option that changes its mathematics, on both backends."""

import re
from pathlib import Path

import pytest

from zoo.algorithms import registry
from zoo.parity import api, cases, functions, tasks, update
from zoo.parity.gaps import Call
from zoo.parity.report import Report
from zoo.seam import Image, Shapes

pytestmark = pytest.mark.xdist_group("parity")

PICTURE = Image((9, 8, 2), ((3, 3, 2), (4, 2, 1)), 5)  # no two axes alike, so none can be swapped
THUMBNAIL = Image((3, 4, 1), ((2, 2, 1),), 3)
GRID = Image((4, 5, 2), ((3, 3, 1),), 4, divisor=1.0)
ON_POLICY = {"n_envs": 2, "n_steps": 8}

# Tracing is slow, so each variant changes all that it can from the built-in configuration.
VARIANTS = {
    "vpg": (
        Shapes(images=(PICTURE, GRID), branches=(3,)),
        ON_POLICY
        | {"net_arch": (), "grad_clip": "tensor", "gae_lambda": 1.0, "vf_coef": 1.0}
        | {"optimizer": "rmsprop_tf", "rms_prop_eps": 1e-3},
    ),
    "ppo": (
        Shapes(3, (THUMBNAIL, PICTURE), continuous=2),
        ON_POLICY
        | {
            "net_arch": (6,),
            "critic_arch": (5, 4),
            "activation": "relu",
            "critic_activation": "silu",
            "layer_norm": True,
            "state_dependent_std": True,
            "std_min": 0.6,
            "std_max": 0.9,
            "squash_mean": True,
            "normalize_advantage": False,
            "grad_clip": "network",
            "batch_size": 6,  # so that an epoch's last minibatch is smaller
            "n_epochs": 2,
            "recompute_advantages": False,
            "optimizer": "rmsprop",
        },
    ),
    "naf": (
        Shapes(2, (THUMBNAIL,), continuous=3),
        {
            "net_arch": (6,),
            "activation": "elu",
            "layer_norm": True,
            "batch_norm": False,
            "max_grad_norm": None,
        },
    ),
    "td3": (
        Shapes(2, (THUMBNAIL,), continuous=1),
        {
            "net_arch": (6,),
            "critic_arch": (5, 4),
            "activation": "leaky_relu",
            "policy_delay": 3,
            "gradient_steps": 4,
            "target_noise_clip": 0.2,
            "tau": 0.3,
            "adam_eps": 1e-3,
            "layer_norm": True,
            "weight_decay": 0.1,
        },
    ),
    "sac": (
        Shapes(2, (THUMBNAIL,), continuous=1),
        {"net_arch": (6,), "activation": "tanh", "ent_coef": 0.3, "tau": 0.3, "gradient_steps": 2},
    ),
    "crossq": (
        Shapes(2, continuous=1),
        {
            "net_arch": (6,),
            "critic_arch": (5,),
            "activation": "tanh",
            "ent_coef": 0.3,
            "policy_delay": 2,
            "renorm_warmup_steps": 0,
            "adam_beta1": 0.7,
        },
    ),
    "bdq": (
        Shapes(images=(THUMBNAIL,), branches=(4, 1, 2)),
        {
            "net_arch": (),
            "value_arch": (),
            "branch_archs": ((5,), (), (4, 3)),
            "scale_trunk_gradient": False,
            "dueling": False,
            "double_q": False,
            "huber": True,
            "tau": 0.3,
            "grad_clip": "global",
            "activation": "silu",
            "layer_norm": True,
        },
    ),
}


def variant(name, dtype):
    kind, (shapes, options) = registry.algorithm(name), VARIANTS[name]
    small = {"batch_size": 8} if "batch_size" in kind.options_type.model_fields else {}
    return kind(kind.options_type(**small | options, dtype=dtype), shapes)


def recurrent(name, memory):
    kind, (shapes, options) = registry.algorithm(name), VARIANTS[name]
    options = options | {"memory": memory, "memory_size": 3, "dtype": "float64"}
    if name == "ppo":
        options |= {"sequence_length": 2}
    return kind(kind.options_type(**options), shapes)


def built_in(name, dtype):
    return tasks.short(name).algorithm(dtype)


@pytest.mark.parametrize("name", registry.ALGORITHMS)
def test_all_four_checks_pass_on_the_built_in_configuration(pair, name):
    leaders = registry.BACKENDS if name in ("ppo", "naf") else ["torch"]  # either judges both
    report = Report(list(api.run(pair, tasks.short(name), leaders=leaders, dtypes=["float64"])))
    assert report.passed, str(report)
    assert {result.check for result in report.results} == set(api.CHECKS)
    assert all(result.limit and result.count and not result.rounding for result in report.results)
    rows = {(result.check, result.detail): result for result in report.results}
    assert rows["functions", "finite differences"].count == len(cases.EDGES) - 1  # all but ties
    assert rows["shadow", "torch leads"].count >= 40
    assert rows["free", "weights"].gap > 0  # or it made no update


@pytest.mark.parametrize("name", registry.ALGORITHMS)
def test_values_gradients_and_updates_agree(pair, name):
    pair.open(name, variant(name, "float64"))
    report = Report(functions.check(pair) + update.check(pair))
    assert report.passed, str(report)
    assert not any(result.rounding for result in report.results), str(report)


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_values_and_gradients_agree_in_float32(pair, name):
    """test_compiled.py has every algorithm's update in float32."""
    pair.open(name, variant(name, "float32"))
    # Float32 holds a mean of 1,000 to 1e-4, so the huge case would measure the input's rounding.
    report = Report(functions.check(pair, [x for x in cases.EDGES if x != "huge logits"]))
    assert report.passed, str(report)
    assert not any(result.rounding for result in report.results), str(report)


def test_all_four_checks_pass_with_memory(pair):
    task = tasks.short("ppo", memory="lstm")
    report = Report(list(api.run(pair, task, leaders=["torch"], dtypes=["float64"])))
    assert report.passed, str(report)
    assert {result.check for result in report.results} == set(api.CHECKS)
    assert all(result.limit and result.count and not result.rounding for result in report.results)


def test_a_gru_agrees_on_images(pair):
    pair.open("vpg", recurrent("vpg", "gru"))
    report = Report(functions.check(pair, ["random"]))
    assert report.passed and not any(result.rounding for result in report.results), str(report)


@pytest.mark.parametrize("name", registry.ALGORITHMS)
def test_the_cases_fall_on_both_sides_of_gradient_clipping(pair, name):
    pair.open(name, algorithm := built_in(name, "float64"))

    def clipped(edge):
        case = cases.make(algorithm, edge)
        step = Call("step", case.minibatches[0], case.rates)
        outputs = pair.remotes["torch"].call("repeat", pair.packing.pack(case.state), step).outputs
        return outputs["grad_norm"] > algorithm.options.max_grad_norm

    assert clipped("clipping active") and not clipped("clipping inactive")


def test_every_option_that_a_backend_reads_is_varied():
    sources = Path(__file__).parents[2].glob("backends/*/*.py")
    read = {name for path in sources for name in re.findall(r"options\.(\w+)", path.read_text())}
    every = [make(name, "float64").options for name in VARIANTS for make in (variant, built_in)]
    every += [recurrent("ppo", "gru").options]
    read -= {"critic_widths", "advantage_widths", "target_step"}
    read |= {"critic_arch", "branch_archs"}
    for name in read - {"dtype", "precision", "device", "threads", "compile"}:
        values = {getattr(options, name) for options in every if hasattr(options, name)}
        assert len(values) > 1, f"no variant changes {name}"
