"""precision="mixed" rounds the wide products of gradient steps, and nothing else."""

import numpy as np
import pytest

import zoo
from backends.common import precision
from benchmarks.gpu_check import Pixels
from tests.backends.test_update import replay_batch
from tests.envs.tiny import make
from zoo.parity.gaps import gap

both_backends = pytest.mark.parametrize("backend", ["torch", "tensorflow"])
needs_bfloat16 = pytest.mark.skipif(not precision.processor_has_bfloat16(), reason="no bfloat16")
WIDE = {"net_arch": [128, 128], "activation": "tanh", "batch_norm": False}


def gradients(learner):
    return learner.gradients(replay_batch(32), {"q": 0.1})


@needs_bfloat16
@both_backends
def test_gradients_are_close_to_float32s_and_acting_is_float32s(backend):
    full, mixed = (
        make("naf", "Pendulum-v1", backend, precision=x, **WIDE).learner for x in ("full", "mixed")
    )
    assert len(mixed.mixed) == 2  # the second hidden layer and its target
    expected, found = gradients(full), gradients(mixed)
    assert all(x.dtype == np.float32 for x in found.values())
    assert 1e-4 < max(gap(found[name], x) for name, x in expected.items()) < 3e-2
    obs = {"vector": replay_batch(4)["obs.vector"]}
    np.testing.assert_equal(mixed.infer(obs), full.infer(obs))


@needs_bfloat16
@both_backends
def test_a_run_on_images_resumes_exactly(backend, tmp_path):
    agent = make("vpg", Pixels, backend, n_envs=1, precision="mixed", total_steps=8).learn(4)
    assert any("Conv" in type(layer).__name__ for layer in agent.learner.mixed)
    agent.save(tmp_path)
    np.testing.assert_equal(
        zoo.load(tmp_path, env=Pixels).learn(4).weights(), agent.learn(4).weights()
    )


@both_backends
def test_where_it_cannot_help_the_run_says_so_and_is_float32(backend, monkeypatch):
    monkeypatch.setattr(precision, "processor_has_bfloat16", lambda: True)
    with pytest.warns(zoo.ZooWarning, match="no layer is a convolution"):
        assert not make("naf", "Pendulum-v1", backend, precision="mixed").learner.mixed
    monkeypatch.setattr(precision, "processor_has_bfloat16", lambda: False)
    with pytest.warns(zoo.ZooWarning, match="has no bfloat16.*float32"):
        assert not make("naf", "Pendulum-v1", backend, precision="mixed", **WIDE).learner.mixed
