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
