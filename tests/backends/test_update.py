"""Weight decay against PyTorch's own AdamW, and the errors for a batch that lacks something."""

import numpy as np
import pytest
import torch

import zoo
from tests.envs.tiny import make
from zoo.seam import part
from zoo.specs import optim

BACKENDS = ["torch", "tensorflow"]


def replay_batch(*leading):
    rng = np.random.default_rng(0)
    shapes = {"obs.vector": [3], "next.vector": [3], "continuous": [1], "reward": []}
    batch = {key: rng.normal(size=[*leading, *shape]) for key, shape in shapes.items()}
    return batch | {"discount": np.full(leading, 0.9), "weight": np.ones(leading)}


@pytest.mark.parametrize("backend", BACKENDS)
def test_weight_decay_is_that_of_adamw(backend):
    agent = make("naf", "Pendulum-v1", backend, dtype="float64", weight_decay=0.3)
    learner, options = agent.learner, agent.options
    batch, rates, by_spec = replay_batch(8), {"q": 0.05}, agent.learner.export_state()
    weights = {name: torch.tensor(by_spec[name]) for name in learner.trained}
    adamw = torch.optim.AdamW(weights.values(), 0.05, eps=options.adam_eps, weight_decay=0.3)
    for _ in range(4):
        gradients = part(learner.gradients(batch, rates), "grad")
        for name, weight in weights.items():
            weight.grad = torch.tensor(np.array(gradients[name], order="C"))
        if options.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(weights.values(), options.max_grad_norm)
        adamw.step()
        learner.step(batch, rates)
        by_spec = optim.descend(options, by_spec, {"q": gradients}, rates)
    for state in (learner.export_state(), by_spec):
        for name, weight in weights.items():
            np.testing.assert_allclose(state[name], weight.numpy(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_update_says_what_is_missing_and_changes_nothing(backend):
    learner = make("td3", "Pendulum-v1", backend).learner
    whole, rates = replay_batch(2, 8) | {"noise": np.zeros((2, 8, 1))}, {"actor": 1, "critic": 1}
    before = learner.export_state()
    with pytest.raises(zoo.ZooError, match="rates lack 'actor'"):
        learner.update(whole, {"critic": 0.1})
    for missing in (["noise"], ["obs.vector"], ["next.vector", "weight", "continuous"]):
        batch = {key: x for key, x in whole.items() if key not in missing}
        with pytest.raises(zoo.ZooError, match=f"lack {', '.join(map(repr, missing))}\\."):
            learner.update(batch, rates)
    np.testing.assert_equal(learner.export_state(), before)

    learner = make("ppo", "CartPole-v1", backend).learner
    with pytest.raises(zoo.ZooError, match="rates lack 'clip_range'"):
        learner.update({}, rates)
    with pytest.raises(zoo.ZooError, match=r"'tail\.vector'.*'next_index', 'log_prob', 'order'"):
        learner.update({}, rates | {"clip_range": 0.2})
