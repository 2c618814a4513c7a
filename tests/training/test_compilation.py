"""The fast path: when it is taken, that it is the same run, and that it compiles only once."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import zoo
from tests.envs.tiny import make
from zoo.parity.drift import Drift
from zoo.system.machine import cores

PPO = {
    "n_envs": 2,
    "n_steps": 25,
    "batch_size": 32,  # leaves a remainder of 18
    "n_epochs": 2,
    "net_arch": [8],
    "lr_schedule": "linear",
    "clip_schedule": "linear",
    "total_steps": 1000,
    "dtype": "float64",
    "eval_freq": 0,
    "env_kwargs": {"max_episode_steps": 30},  # so the number of truncations in a rollout varies
}


def compilations(agent):
    learner = agent.learner
    if agent.backend == "torch":
        return sum(name == "train_step" for name, *_ in learner.compiler.kernels)
    return sum("update" in key for key, *_ in learner.graphs.calls)


@pytest.mark.parametrize(("backend", "shapes"), [("torch", 2), ("tensorflow", 1)])
def test_the_compiled_run_is_the_plain_run_compiles_once_and_resumes_exactly(
    backend, shapes, tmp_path
):
    plain = zoo.make("ppo", "Pendulum-v1", backend, compile=False, **PPO).learn(400)
    fast = zoo.make("ppo", "Pendulum-v1", backend, compile=True, **PPO).learn(130)
    assert fast.options.compile and compilations(fast) == shapes
    fast.save(tmp_path)
    if backend == "torch":  # new tensors with the same values: the compiled step must follow them
        model = fast.learner.model
        model.load_state_dict({k: x.clone() for k, x in model.state_dict().items()}, assign=True)
    fast.learn(270)
    assert compilations(fast) == shapes
    for name, weight in plain.weights().items():
        np.testing.assert_allclose(fast.weights()[name], weight, rtol=0, atol=1e-10)

    resumed = zoo.load(tmp_path).learn(270)
    assert resumed.options.compile
    np.testing.assert_equal(resumed.learner.export_state(), fast.learner.export_state())


SEEN_BEFORE = f"""
import os, sys, warnings, zoo
from backends.common import cache
warnings.simplefilter("error", zoo.ZooWarning)
folder, state = sys.argv[1:]
if state == "warm":
    cache._write = None  # nothing may be built
    agent = zoo.make("ppo", "Pendulum-v1", "torch", compile=True, **{PPO})
    agent.learn(50).save(f"{{folder}}/torch")
    assert not {{"torch._inductor", "torch._dynamo"}} & set(sys.modules)
os.environ["ZOO_CACHE_DIR"] = folder
agent = zoo.make("vpg", "CartPole-v1", "tf", n_envs=1, n_steps=4, compile=True, eval_freq=0)
agent.learn(12).save(f"{{folder}}/{{state}}")

from keras.src.utils.audio_dataset_utils import signal
assert "scipy.signal" not in sys.modules and len(signal.resample([1.0, 2.0], 4)) == 4
"""


def test_a_run_seen_before_builds_nothing_and_is_the_same_run(tmp_path):
    first = zoo.make("ppo", "Pendulum-v1", "torch", compile=True, **PPO).learn(50)
    for state in ("cold", "warm"):
        subprocess.run([sys.executable, "-c", SEEN_BEFORE, tmp_path, state], check=True)
    assert len([name for name in os.listdir(tmp_path / "steps") if name.endswith(".step")]) == 1
    torch, cold, warm = (zoo.load(tmp_path / name).weights() for name in ("torch", "cold", "warm"))
    np.testing.assert_equal(torch, first.weights())
    np.testing.assert_equal(warm, cold)


def test_large_products_and_tanh_compile_to_the_same_numbers():
    import torch

    from backends.torch.engine.compiler import Compiled
    from backends.torch.engine.products import LARGEST_SMALL_PRODUCT

    rng = np.random.default_rng(0)
    x, w = (
        torch.tensor(rng.normal(0, 0.3, s), dtype=torch.float32) for s in [(200, 160), (160, 144)]
    )
    x[0], x[1] = 1e3, 0.0  # tanh saturated, and at 0
    assert len(x) * w.numel() > LARGEST_SMALL_PRODUCT

    def step(batch, rates):
        y = torch.tanh(batch["x"] @ w.requires_grad_())
        return {"y": y.detach(), "gradient": torch.autograd.grad(y[1:].square().sum(), w)[0]}

    torch.testing.assert_close(
        Compiled({"step": step}, {"w": w.detach()}, x.device, pytest.fail).run(
            "step", {"x": x}, {}
        ),
        step({"x": x}, {}),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
@pytest.mark.parametrize(("total_steps", "expected"), [(2_000, False), (1_000_000, True)])
def test_compilation_is_on_where_the_run_repays_it(backend, total_steps, expected):
    agent = zoo.make("ppo", "CartPole-v1", backend, total_steps=total_steps).learn(8)
    assert agent.options.compile is expected


def test_a_machine_with_no_compiler_still_trains(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-one")
    options = PPO | {"total_steps": 10_000_000}
    assert zoo.make("ppo", "Pendulum-v1", "torch", **options).learn(50).options.compile is False
    with pytest.warns(zoo.ZooWarning, match="no C\\+\\+ compiler"):
        agent = zoo.make("ppo", "Pendulum-v1", "torch", compile=True, **options).learn(50)
    assert agent.learner.export_state()["adam.count.actor"] == 4


def test_threads_follow_the_size_of_the_network():
    small, large = (
        zoo.make("td3", "Pendulum-v1", "torch", net_arch=[width] * 2, batch_size=256).learn(1)
        for width in (32, 256)
    )
    assert (small.options.threads, large.options.threads) == (1, min(cores(), 4))


def test_a_compiler_is_no_use_without_pythons_headers(monkeypatch, tmp_path):
    from backends.torch.engine import native

    monkeypatch.setattr(native, "Path", lambda folder, name: tmp_path / name)
    agent = zoo.make("ppo", "Pendulum-v1", "torch", **PPO | {"total_steps": 10_000_000})
    assert agent.learn(2).options.compile is False


def test_the_threads_saved_are_those_that_tensorflow_really_has():
    first = zoo.make("vpg", "CartPole-v1", "tf").learn(8).options.threads
    with pytest.warns(zoo.ZooWarning, match="already fixed its threads"):
        agent = zoo.make("vpg", "CartPole-v1", "tf", threads=first + 1).learn(8)
    assert agent.options.threads == first


@pytest.mark.parametrize("algorithm", ["ppo", "td3", "bdq"])
def test_the_packing_that_a_gpu_gets_changes_nothing(algorithm):
    env = partial(Drift, discrete=algorithm != "td3")
    plain, packed = (make(algorithm, env, n_envs=3) for _ in range(2))
    packed.learner.runtime.on_cpu = False
    for name, weight in plain.learn(30).weights().items():
        np.testing.assert_allclose(
            packed.learn(30 - packed.steps).weights()[name], weight, atol=1e-6
        )
