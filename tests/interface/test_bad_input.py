import numpy as np
import pytest

import zoo
from zoo.algorithms import registry


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("pop", "CartPole-v1"), {}, "Unknown algorithm 'pop'. Did you mean 'ppo'"),
        (("ppo", "CartPole-v1", "tensorflw"), {}, "Did you mean 'tensorflow'"),
        (("ppo", "Cartpole-v1"), {}, "Did you mean 'CartPole-v1'"),
        (("ppo", "CartPole-v1"), {"learning_rte": 1}, "Did you mean 'learning_rate'"),
        (("ppo", "CartPole-v1"), {"tau": 0.1}, "ppo has no option 'tau'"),
        (("ppo", "CartPole-v1"), {"gamma": 1.5}, "gamma cannot be 1.5.*less than or equal to 1"),
        (("ppo", "CartPole-v1"), {"gamma": float("nan")}, "gamma cannot be nan"),
        (("ppo", "CartPole-v1"), {"n_envs": True}, "n_envs cannot be True"),
        (("ppo", "CartPole-v1"), {"n_steps": 2.5}, "n_steps cannot be 2.5"),
        (("ppo", "CartPole-v1"), {"net_arch": [64, 0]}, "net_arch cannot be"),
        (("ppo", "CartPole-v1"), {"activation": "swish"}, "'silu', 'elu' or 'leaky_relu'"),
        (("ppo", "Pendulum-v1"), {"std_min": 3}, "std_min .* must be below std_max"),
        (
            ("naf", "Pendulum-v1"),
            {"batch_size": 1, "batch_norm": True},
            "batch_norm needs a batch_size of 2",
        ),
        (("td3", "Pendulum-v1"), {"gradient_steps": 0}, "gradient_steps must be"),
        (("bdq", "CartPole-v1"), {"exploration": "gaussian"}, "needs Box actions"),
        (("bdq", "CartPole-v1"), {"branch_archs": [[4], [4]]}, "each of 1 branches"),
        (("td3", "CartPole-v1"), {}, "td3 cannot take discrete actions.*vpg or ppo or bdq"),
    ],
)
def test_make_refuses_with_the_cause(arguments, options, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.make(*arguments, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("steps", [-1, 2.5, "many", float("inf"), True])
def test_learn_refuses_a_bad_count(steps):
    with pytest.raises(zoo.ZooError, match="steps must be a whole number"):
        zoo.make("ppo", "CartPole-v1").learn(steps)


def test_numbers_as_people_pass_them():
    options = zoo.make(
        "ppo", "CartPole-v1", n_steps=1e2, seed=np.int64(3), net_arch=np.array([4, 5])
    ).options
    assert (options.n_steps, options.seed, options.net_arch) == (100, 3, (4, 5))


@pytest.mark.parametrize("backend", registry.BACKENDS)
def test_an_absent_device_is_refused(backend):
    if registry.has_gpu(backend):
        pytest.skip("this machine has a GPU")
    with pytest.raises(zoo.BackendError, match="sees no GPU"):
        zoo.make("ppo", "CartPole-v1", backend, device="cuda")


def test_the_default_backend(monkeypatch):
    monkeypatch.delenv("ZOO_BACKEND", raising=False)
    assert zoo.make("PPO", "CartPole-v1").backend == "torch"
    monkeypatch.setenv("ZOO_BACKEND", "TF")
    assert zoo.make("ppo", "CartPole-v1").backend == "tensorflow"
    assert zoo.make("ppo", "CartPole-v1", backend="torch").backend == "torch"
