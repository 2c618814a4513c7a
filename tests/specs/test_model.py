"""What follows from a model's declarations, whatever its layers are called."""

import numpy as np
import pytest

from zoo.algorithms import registry
from zoo.errors import OptionError
from zoo.seam import Shapes
from zoo.specs.layers import BatchNorm, Dense, Parameter
from zoo.specs.model import Model, Optimizer

A, B, C = Dense("a.running_", 2, 3), BatchNorm("b", 3), Parameter("c", 1, 0.5)
OPTIMIZERS = {"x": Optimizer("first", [A, C]), "y": Optimizer("second", [B])}


def test_the_state_has_only_the_declared_targets_and_moments():
    model = Model(A, B, C, optimizers=OPTIMIZERS, acting=[C, A], outputs=["mean"], targets=[B])
    state = model.initial_state("torch", "float32", np.random.default_rng(0))
    trained = ["a.running_.weight", "a.running_.bias", "b.weight", "b.bias", "c"]
    assert [key[7:] for key in state if key.startswith("adam.m.")] == trained
    assert [key[7:] for key in state if key.startswith("target.")] == list(B.weights)
    assert state["target.b.running_var"].tolist() == [1, 1, 1] and state["c"] == 0.5
    assert model.acting == ["a.running_.weight", "a.running_.bias", "c"]
    assert [model.objective(name) for name in ("c", "b.bias")] == [("first", 1), ("second", 1)]


def test_contradictory_declarations_are_refused():
    with pytest.raises(OptionError, match="c is in no layer"):
        Model(A, B, optimizers=OPTIMIZERS, acting=[A], outputs=["mean"])
    twice = OPTIMIZERS | {"z": Optimizer("third", [C])}
    with pytest.raises(OptionError, match="c is in 2 optimisers"):
        Model(A, B, C, optimizers=twice, acting=[A], outputs=["mean"])


def test_layer_norm_refuses_a_layer_of_one_unit():
    kind = registry.algorithm("ppo")
    with pytest.raises(OptionError, match="width 1"):
        kind(kind.options_type(layer_norm=True, net_arch=(8, 1)), Shapes(1, branches=(2,)))


def test_parameter_noise_spares_every_norm():
    kind = registry.algorithm("naf")
    options = kind.options_type(exploration="parameter", layer_norm=True, net_arch=(4,))
    explorer = kind(options, Shapes(2, continuous=1)).explorer(np.random.default_rng(0))
    assert {name.rpartition(".")[0] for name in explorer.spared} == {"encoder.norm", "mlp.norms.0"}
