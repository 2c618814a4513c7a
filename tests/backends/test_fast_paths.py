"""A fast path that cannot be built, or that computes something else, costs speed only."""

import sys
import warnings

import numpy as np
import pytest
import torch

import zoo
from backends.common import first_step
from backends.tensorflow.engine import packing
from backends.torch.engine import compiler, cuda_graph, native, products
from tests.envs.tiny import make


def trained(backend, compiled):
    """TD3 has two compiled steps in PyTorch, two optimisers and targets."""
    agent = make("td3", "Pendulum-v1", backend, n_envs=1, total_steps=100, dtype="float64")
    assert not compiled or agent.learner.compile()
    return agent.learn(14).learner


@pytest.fixture(scope="module")
def plain():
    return {backend: trained(backend, False).export_state() for backend in ("torch", "tensorflow")}


def raises_after_a_step(step, examples):
    step(*examples)
    raise OSError(28, "No space left on device")


def doubles_the_rates(step, examples):
    return lambda inputs: step(*inputs[:-2], *(2 * rate for rate in inputs[-2:]))


def replays_without_stepping(step, examples):
    outputs = step(*examples)
    return lambda inputs: outputs


@pytest.mark.parametrize(
    "build", [raises_after_a_step, doubles_the_rates, replays_without_stepping]
)
def test_pytorch_goes_on_plainly_from_an_untouched_state(build, plain, monkeypatch):
    monkeypatch.setattr(compiler, "can_compile", lambda device: True)
    monkeypatch.setattr(compiler, "record", build)
    monkeypatch.setattr(native, "build", list)
    with pytest.warns(zoo.ZooWarning, match="compiled step cannot be used"):
        learner = trained("torch", True)
    assert not learner.compiled and not learner.compile()
    np.testing.assert_equal(learner.export_state(), plain["torch"])


def test_pytorch_trains_without_its_private_functions(plain, monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "backends.torch.engine.inductor", None)
    with pytest.warns(zoo.ZooWarning, match="compiled step cannot be used"):
        np.testing.assert_equal(trained("torch", True).export_state(), plain["torch"])

    monkeypatch.setattr(torch.ops, "mkldnn", object())
    assert products._product(torch.ones(256, 256), torch.ones(256, 256)) is NotImplemented

    monkeypatch.delattr(torch, "_foreach_copy_")
    slots = [torch.zeros(2)]
    cuda_graph.copy_all(slots, [torch.ones(2)])
    assert slots[0].tolist() == [1, 1]


def test_a_recorded_step_is_dropped_whole_if_its_loss_is_not_finite():
    adam = make("naf", "Pendulum-v1").learner.optimizers["q"]
    before = [x.clone() for x in (adam.w, adam.m, adam.v, adam.count)]
    with compiler._recording():
        adam.step_if(torch.tensor(False), adam.w * torch.nan, torch.tensor(0.1), 0.1)
    assert all(map(torch.equal, before, (adam.w, adam.m, adam.v, adam.count)))


def assert_same(state, expected):
    """But for the last bits: the public call rearranges a graph's arithmetic, and ours does not."""
    for name, x in expected.items():
        np.testing.assert_allclose(state[name], x, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("fault", ["raises", "differs", "packing differs"])
def test_tensorflow_goes_on_plainly_from_an_untouched_state(fault, plain, monkeypatch):
    build = packing.build

    def faulty(graph, runtime, examples, xla):
        call = build(graph, runtime, examples, False)
        if not xla and fault != "packing differs":
            return call
        if fault == "raises":
            return lambda arrays: (call(arrays), 1 / 0)
        return lambda arrays: call([x if x.ndim else 2 * x for x in arrays])  # the rates

    monkeypatch.setattr(packing, "build", faulty)
    with pytest.warns(zoo.ZooWarning, match="cannot be used"):
        learner = trained("tensorflow", True)
    assert not learner.compiled and not learner.compile()
    assert learner.graphs.packing_failed == (fault == "packing differs")
    assert_same(learner.export_state(), plain["tensorflow"])


def test_tensorflow_trains_without_its_private_functions(plain, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow.python.eager.execute", None)
    with warnings.catch_warnings():
        warnings.simplefilter("error", zoo.ZooWarning)
        assert_same(trained("tensorflow", False).export_state(), plain["tensorflow"])


def test_rounding_that_adam_or_a_kink_magnifies_is_no_alarm():
    def step(noise, state, inputs):
        g = np.float32([1.0, noise, inputs["x"] + np.float32(noise * 100) > 1.0])
        v = state["adam.v"] + 1e-3 * g**2
        return {"adam.v": v, "w": state["w"] - 1e-3 * g / (np.sqrt(v / 1e-3) + 1e-8)}

    state = {"w": np.zeros(3, np.float32), "adam.v": np.zeros(3, np.float32)}

    def check(noise, x):
        trials = [lambda *given, own=own: step(own, *given) for own in (noise, 0.0)]
        first_step.check(*trials, state, {"x": np.array(x, np.float32)})

    check(1e-8, x=0.0)  # a gradient that is zero but for rounding
    check(1e-8, x=1.0)  # a sample on the edge of a kink
    with pytest.raises(first_step.DifferentResultError):
        check(1e-3, x=0.0)


def test_compiling_counts_work_and_keeps_xla_from_convolutions():
    from benchmarks.gpu_check import Pixels

    for backend in ("torch", "tensorflow"):
        learner = make("td3", "Pendulum-v1", backend, net_arch=[256, 256]).learner
        few = learner.steps_to_repay_compiling / 4
        assert learner.worth_compiling(few, 8192) and not learner.worth_compiling(few, 32)
        learner = make("ppo", Pixels, backend).learner
        assert learner.worth_compiling(1e7, 256) == (backend == "torch")
        assert make("vpg", Pixels, backend).learner.worth_compiling(1e7, 256) == (
            backend == "torch"
        )
