"""What a user does to `learner.model` is honoured or refused, and never half applied."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import zoo
from tests.envs.tiny import make


def naf(backend="torch"):
    """It has a target network, and batch norm with its buffers and modes."""
    return make("naf", "Pendulum-v1", backend, batch_norm=True, n_envs=1, total_steps=100).learn(12)


def halved(model):
    return {name: x / 2 if x.is_floating_point() else x for name, x in model.state_dict().items()}


def in_place(model):
    model.load_state_dict(halved(model))


def assigned(model):
    model.load_state_dict(halved(model), assign=True)


def rebound(model):
    for x in [*model.parameters(), model.encoder.norm.running_mean, model.encoder.norm.running_var]:
        x.data = x.data / 2


def through_a_vector(model):
    in_place(model)
    vector_to_parameters(parameters_to_vector(model.parameters()), model.parameters())


def through_float64(model):
    in_place(model.double())
    model.float()


def shared_and_evaluating(model):
    in_place(model.share_memory().eval())


@pytest.mark.parametrize(
    "halve", [in_place, assigned, rebound, through_a_vector, through_float64, shared_and_evaluating]
)
def test_new_weights_are_the_ones_that_act_train_and_are_saved(halve):
    touched, expected = naf(), naf()
    names = expected.learner.variables
    expected.set_weights({k: x / 2 if k in names else x for k, x in expected.weights().items()})
    model = touched.learner.model
    halve(model)
    np.testing.assert_equal(touched.weights(), expected.weights())
    np.testing.assert_equal(touched.predict(np.ones(3)), expected.predict(np.ones(3)))
    for agent in (touched, expected):
        agent.learn(6)
    np.testing.assert_equal(touched.learner.export_state(), expected.learner.export_state())
    np.testing.assert_equal(
        model.mlp.head.bias.detach().numpy(), touched.weights()["mlp.head.bias"]
    )
    assert model.training == (halve is not shared_and_evaluating)


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_weights_written_in_a_callback_act_at_the_very_next_step(backend):
    def always_push_right(agent):
        head = agent.learner.model.actor.head
        if backend == "torch":
            head.bias.data = torch.tensor([-50.0, 50.0])
        else:
            head.bias.assign([-50.0, 50.0])

    agent = make("vpg", "CartPole-v1", backend, n_envs=1, n_steps=100, total_steps=1000)
    lengths = agent.learn(90, always_push_right).episodes[1:, 2]
    assert len(lengths) > 5 and lengths.max() <= 11  # a random policy lasts about 22 steps


def swap(owner, name, new):
    old = getattr(owner, name)
    setattr(owner, name, new)
    return lambda: setattr(owner, name, old)


def add(model):
    model.mlp.hidden.append(torch.nn.Linear(16, 16))
    return lambda: model.mlp.hidden.pop(1)


def swap_in_list(model):
    old, model.mlp.hidden[0] = model.mlp.hidden[0], type(model.mlp.head)(16)
    return lambda: model.mlp.hidden.__setitem__(0, old)


REFUSED = {  # each makes its change, and returns what undoes it
    "torch: module": lambda m: swap(m.mlp, "head", torch.nn.Linear(16, 3)),
    "torch: added": add,
    "torch: activation": lambda m: swap(m.mlp, "activation", torch.sin),
    "torch: setting": lambda m: swap(m.encoder.norm, "eps", 0.5),
    "torch: dtype": lambda m: m.double().float,
    "torch: shape": lambda m: swap(m.mlp.head, "bias", torch.nn.Parameter(torch.zeros(7))),
    "torch: tied": lambda m: swap(m.encoder.norm, "bias", m.encoder.norm.weight),
    "torch: frozen": lambda m: m.mlp.requires_grad_(False).requires_grad_,
    "torch: hook": lambda m: m.mlp.register_forward_hook(lambda *given: 2 * given[-1]).remove,
    "torch: gradient hook": lambda m: m.mlp.head.bias.register_hook(torch.zeros_like).remove,
    "tf: layer in a list": swap_in_list,
    "tf: activation": lambda m: swap(m.mlp, "activation", abs),
    "tf: frozen": lambda m: swap(m.mlp, "trainable", False),
    "tf: dtype": lambda m: swap(m.mlp.head, "dtype_policy", "float64"),
}


@pytest.mark.parametrize("change", REFUSED)
def test_other_changes_are_refused_until_they_are_undone(change):
    backend = change.partition(":")[0]
    agent = naf(backend)
    before = agent.learner.export_state()
    batch = {key: np.ones((1, 8, 3)) for key in ("obs.vector", "next.vector")}
    batch |= {key: np.ones((1, 8)) for key in ("reward", "discount", "weight")}
    batch["continuous"] = np.ones((1, 8, 1))
    undo = REFUSED[change](agent.learner.model)
    with pytest.raises(zoo.ZooError, match="Undo that"):
        agent.learner.update(batch, {"q": 0.1})
    if "frozen" not in change and "gradient" not in change:  # those matter only to training
        with pytest.raises(zoo.ZooError, match="Undo that"):
            agent.weights()
    undo()
    np.testing.assert_equal(agent.learner.export_state(), before)
    agent.learner.update(batch, {"q": 0.1})
    assert not np.array_equal(agent.weights()["mlp.head.bias"], before["mlp.head.bias"])


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_a_copy_of_the_model_is_independent_and_one_of_the_learner_is_refused(backend, capsys):
    agent = naf(backend)
    model, obs = agent.learner.model, np.ones((2, 3), np.float32)
    if backend == "torch":
        model.eval()
    else:
        model.summary()

    def mean(network):
        found = network({"vector": torch.tensor(obs) if backend == "torch" else obs})["mean"]
        return np.array(found.detach().numpy() if backend == "torch" else found)

    before, copies = mean(model), [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    agent.learn(4)
    assert not np.array_equal(mean(model), before)
    for twin in copies:
        np.testing.assert_equal(mean(twin), before)
    for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
        with pytest.raises(zoo.ZooError, match="cannot be copied"):
            duplicate(agent.learner)
    with pytest.raises(zoo.ZooError, match="cannot be replaced"):
        agent.learner.model = copies[0]


def test_nothing_is_watched_until_the_model_is_handed_out():
    learner = naf().learner
    assert not learner.watch.handed_out
    assert learner.model is not None and learner.watch.handed_out
