"""The backends' own inference, which wide networks and images act with."""

import numpy as np
import pytest

from benchmarks.gpu_check import Pixels
from tests.envs.tiny import make


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_any_batch_gives_the_specs_outputs_from_one_graph(backend):
    agent = make("ppo", Pixels, backend)
    learner, rng = agent.learner, np.random.default_rng(0)
    algorithm = agent._policy.algorithm
    for rows in (1, 3, 40):
        obs = {"image0": rng.integers(0, 256, (rows, *learner.shapes.images[0].shape), np.uint8)}
        expected = algorithm.spec.infer(algorithm.setup, agent.weights(), obs)
        for name, x in learner.infer(obs).items():
            np.testing.assert_allclose(x, expected[name], rtol=1e-4, atol=1e-6)
    if backend == "tensorflow":
        assert sum(key == "infer" for key, *_ in learner.graphs.calls) == 1


def test_tensorflow_never_convolves_a_single_image(monkeypatch):
    """That is its slow case on processors without AVX-512."""
    agent = make("vpg", Pixels, "tensorflow", n_envs=1, n_steps=2)
    graphs, rows = agent.learner.graphs, {}
    run = graphs.run

    def recorded(key, function, *arguments, **how):
        for name, x in (arguments[0] if arguments else {}).items():
            if name in ("image0", "tail.image0"):
                rows.setdefault(name, set()).add(len(x))
        return run(key, function, *arguments, **how)

    monkeypatch.setattr(graphs, "run", recorded)
    agent.learn(2)
    assert rows == {"image0": {2}, "tail.image0": {2}}
