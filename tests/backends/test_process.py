"""The process is left as it was found, and a second device does no harm."""

import os
import subprocess
import sys

import pytest
import torch

from tests.envs.tiny import make

FRESH = """
import os, random, warnings
import numpy as np
import zoo

def found():
    ours = ("GOMP_", "KMP_BLOCK", "KERAS_", "TF_CPP", "TF_ENABLE", "TORCH", "TRITON", "CUBLAS")
    names = {name: x for name, x in os.environ.items() if name.startswith(ours)}
    return names, random.getstate(), np.random.get_state()[1].tolist()

before = found()
warnings.simplefilter("error", zoo.ZooWarning)
import backends.tensorflow, tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.threading.set_inter_op_parallelism_threads(3)
agent = zoo.make("vpg", "CartPole-v1", "tf", n_envs=1, n_steps=4, compile=True, eval_freq=0)
with tf.device("/CPU:1"):  # the default device, as a GPU would be
    agent.learn(8)
assert agent.learner.compiled and agent.learner.export_state()["adam.count.actor"] == 2
assert tf.config.threading.get_inter_op_parallelism_threads() == 3

import backends.torch
assert found() == before
"""


def test_xla_runs_beside_another_default_device_and_nothing_is_left_set():
    env = os.environ | {"KERAS_BACKEND": "jax"}
    done = subprocess.run([sys.executable, "-c", FRESH], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr


def test_pytorchs_threads_and_generator_are_left_as_found():
    threads, generator, seen = torch.get_num_threads(), torch.get_rng_state(), set()
    agent = make("naf", "Pendulum-v1", n_envs=1, threads=threads + 1)
    losses = agent.learner.losses
    agent.learner.losses = lambda batch: seen.add(torch.get_num_threads()) or losses(batch)
    agent.learn(12)
    assert seen == {threads + 1} and torch.get_num_threads() == threads
    with pytest.raises(Exception, match="lack"):
        agent.learner.update({}, {"q": 0.1})
    assert torch.get_num_threads() == threads and torch.equal(torch.get_rng_state(), generator)


def test_pytorchs_gpu_settings_are_held_and_given_back():
    from backends.torch.engine.runtime import exact_gpu

    def settings():
        return (
            torch.backends.cudnn.conv.fp32_precision,
            torch.are_deterministic_algorithms_enabled(),
            os.environ.get("CUBLAS_WORKSPACE_CONFIG"),
        )

    before = settings()
    with exact_gpu():
        assert settings() == ("ieee", True, ":4096:8") != before
    assert settings() == before and torch.backends.cudnn.allow_tf32


def test_tensorflows_gpu_settings_are_held_and_given_back(monkeypatch):
    from backends.tensorflow.engine import runtime

    config = sys.modules["tensorflow.python.framework.config"]
    with runtime.exact_gpu():
        assert config.is_op_determinism_enabled() and not config.tensor_float_32_execution_enabled()
    assert not config.is_op_determinism_enabled() and config.tensor_float_32_execution_enabled()

    disable, growing = config.disable_op_determinism, []
    monkeypatch.delattr(config, "disable_op_determinism")
    with runtime.exact_gpu():
        assert config.is_op_determinism_enabled()
    disable()

    monkeypatch.setattr(runtime.tf.config, "list_physical_devices", lambda kind: [f"a {kind}"])
    monkeypatch.setattr(
        runtime.tf.config.experimental, "set_memory_growth", lambda *given: growing.append(given)
    )
    runtime.configure(1)
    assert growing == [("a GPU", True)]
