import numpy as np
import pytest

import zoo


def weights(init, **options):
    return zoo.make("ppo", "Acrobot-v1", init=init, net_arch=[200, 100], **options).weights()


def test_orthogonal_layers_have_their_gains():
    found = weights("orthogonal", head_scale=0.01)
    for name, gain in (("actor.hidden.1", 2**0.5), ("actor.head", 0.01), ("critic.head", 1.0)):
        singular_values = np.linalg.svd(found[name + ".weight"], compute_uv=False)
        np.testing.assert_allclose(singular_values, gain, rtol=1e-5)
        assert not found[name + ".bias"].any()


@pytest.mark.parametrize(
    ("init", "limit", "bias_limit"),
    [("torch", 200**-0.5, 200**-0.5), ("keras", (6 / 300) ** 0.5, 0.0)],
)
def test_the_frameworks_schemes_are_uniform_within_their_limits(init, limit, bias_limit):
    found = weights(init)
    assert abs(found["actor.hidden.1.weight"]).max() == pytest.approx(limit, rel=1e-3)
    assert found["actor.hidden.1.weight"].std() == pytest.approx(limit / 3**0.5, rel=0.02)
    assert abs(found["actor.hidden.1.bias"]).max() == pytest.approx(bias_limit, rel=0.1)


@pytest.mark.parametrize(
    ("algorithm", "env", "init", "checksum"),
    [
        ("ppo", "CartPole-v1", "orthogonal", 2.537674553),
        ("vpg", "Pendulum-v1", "keras", 1.753512740),
        ("naf", "Pendulum-v1", "torch", -4.369074106),
        ("td3", "Pendulum-v1", "torch", -0.906294517),
        ("bdq", "Pendulum-v1", "orthogonal", -1.713914650),
    ],
)
def test_a_seed_gives_the_first_weights_of_the_first_release(algorithm, env, init, checksum):
    options = {"seed": 7, "net_arch": [8, 6], "head_scale": 0.5, "dtype": "float64"}
    found = zoo.make(algorithm, env, init=init, layer_norm=False, **options).weights()
    names = sorted(name for name in found if not name.startswith("normalizer."))
    flat = np.concatenate([found[name] for name in names], axis=None)
    assert flat @ np.cos(np.arange(len(flat))) == pytest.approx(checksum, abs=1e-8)
