import gymnasium as gym
import numpy as np
import pytest

import zoo
from benchmarks import defaults
from zoo.algorithms import registry
from zoo.envs import making

ENVS = {
    "vpg": "CartPole-v1",
    "ppo": "Pendulum-v1",
    "naf": "Pendulum-v1",
    "td3": "Pendulum-v1",
    "bdq": "Acrobot-v1",
    "sac": "Pendulum-v1",
    "crossq": "Pendulum-v1",
}
QUICK = {"net_arch": [8], "compile": False, "eval_freq": 0}


def observations(agent, count):
    agent.observation_space.seed(0)
    return np.stack([agent.observation_space.sample() for _ in range(count)]).clip(-3, 3)


@pytest.mark.parametrize("algorithm", registry.ALGORITHMS)
def test_predict_and_value_take_one_observation_or_a_batch(algorithm):
    agent = zoo.make(algorithm, ENVS[algorithm], head_scale=5.0, init="keras", dtype="float64")
    batch = observations(agent, 20)
    actions, values = agent.predict(batch), agent.value(batch)
    assert values.shape == (20,)
    for obs, action, value in zip(batch, actions, values, strict=True):
        assert agent.predict(obs) in agent.action_space
        assert agent.predict(obs, deterministic=False) in agent.action_space
        np.testing.assert_allclose(agent.predict(obs.tolist()), action, rtol=1e-6)
        assert agent.value(obs) == pytest.approx(value)
    same = np.repeat(batch[:1] * 0, 200, axis=0)
    assert len(np.unique(agent.predict(same))) == 1 < len(np.unique(agent.predict(same, False)))


@pytest.mark.parametrize("algorithm", registry.ALGORITHMS)
def test_weights_carry_a_policy_across_backends(algorithm, tmp_path):
    early = (
        {"learning_starts": 16, "train_freq": 8}
        if algorithm not in ("vpg", "ppo")
        else {"n_steps": 4}
    )
    options = QUICK | early | {"normalize_obs": True}
    teacher = zoo.make(algorithm, ENVS[algorithm], "torch", **options).learn(64)
    pupil = zoo.make(algorithm, ENVS[algorithm], "tf", seed=1, **options)
    batch = observations(teacher, 5)
    assert pupil.learner.model is not None and not np.allclose(
        pupil.value(batch), teacher.value(batch)
    )

    pupil.set_weights(teacher.weights())
    pupil_values = pupil.value(batch)
    teacher.save(tmp_path)
    loaded = zoo.load(tmp_path, backend="tensorflow")
    for other in (pupil, loaded):
        np.testing.assert_equal(other.weights(), teacher.weights())
        np.testing.assert_array_equal(other.predict(batch), teacher.predict(batch))
    np.testing.assert_array_equal(pupil_values, teacher.value(batch))
    assert (loaded.backend, loaded.steps) == ("tensorflow", 64)


def test_the_learner_holds_the_real_model_and_predict_follows_it():
    import keras
    import torch

    agents = [zoo.make("td3", "Pendulum-v1", backend) for backend in registry.BACKENDS]
    module, model = (agent.learner.model for agent in agents)
    assert isinstance(module, torch.nn.Module) and isinstance(model, keras.Model)
    with torch.no_grad():
        module.actor.mlp.head.bias.fill_(50.0)
    model.actor.mlp.head.bias.assign([50.0])
    assert [agent.predict([1, 0, 0]).tolist() for agent in agents] == [[2.0], [2.0]]


@pytest.mark.parametrize("backend", registry.BACKENDS)
def test_update_serves_ones_own_loop(backend):
    agent = zoo.make("td3", "Pendulum-v1", backend, **QUICK)
    obs, zeros = np.ones((5, 4, 3)), np.zeros((5, 4))  # five steps of four transitions
    batch = {"obs.vector": obs, "next.vector": obs, "reward": zeros + 3, "discount": zeros}
    batch |= {"continuous": zeros[..., None], "noise": zeros[..., None], "weight": zeros + 1}
    errors = [
        agent.learner.update(batch, {"actor": 0.0, "critic": 0.02})["td_error"] for _ in range(40)
    ]
    assert errors[0].shape == (5, 4) and errors[0].min() > 1 and errors[-1].max() < 0.05


def test_weights_are_copies_and_bad_ones_change_nothing():
    agent = zoo.make("vpg", "CartPole-v1", "torch", **QUICK).learn(8)
    before, name = agent.weights(), "actor.head.bias"
    agent.weights()[name][:] = 7
    changed = {key: x + 1 for key, x in before.items()}
    for bad, message in [
        (changed | {name: np.zeros(9)}, "has shape"),
        (changed | {name: np.full(2, np.nan)}, "finite"),
        (changed | {"actor.haed.bias": 0}, "Did you mean 'actor.head.bias'"),
        ({name: changed[name]}, "is missing"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            agent.set_weights(bad)
    np.testing.assert_equal(agent.weights(), before)


def test_evaluate_gives_the_returns_of_playing_predict_by_hand():
    agent = zoo.make("td3", "Pendulum-v1", reward_scale=0.01)
    result, env = agent.evaluate(2, seed=7), gym.make("Pendulum-v1")
    for seed, expected in zip((7, 8), result.returns, strict=True):
        obs, total = env.reset(seed=seed)[0], 0.0
        for _ in range(200):
            obs, reward, *_ = env.step(agent.predict(obs))
            total += reward
        assert total == expected
    assert result.lengths.tolist() == [200, 200]
    assert (result.mean, result.std) == (np.mean(result.returns), np.std(result.returns))


def test_callbacks_see_every_step_and_false_stops():
    seen = []
    agent = zoo.make("vpg", "CartPole-v1", "torch", n_envs=2, n_steps=2, log_freq=4, **QUICK)
    agent.learn(
        100, callback=[lambda a: a.steps < 6, lambda a: seen.append((a.steps, bool(a.metrics)))]
    )
    assert seen == [(2, False), (4, True), (6, True)]
    assert agent.learn(4).steps == 10


def test_options_layer_as_defaults_preset_file_keywords(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text("n_epochs = 3\nbatch_size = 16\n")
    options = zoo.make("ppo", "CartPole-v1", config=config, batch_size=32).options
    preset = zoo.settings.presets.preset("ppo", "CartPole-v1")
    assert (options.vf_coef, options.ent_coef, options.n_epochs, options.batch_size) == (
        0.5,
        preset["ent_coef"],
        3,
        32,
    )
    assert preset["ent_coef"] != zoo.make("ppo", "MountainCar-v0").options.ent_coef


@pytest.mark.parametrize("env", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_ppos_defaults_are_the_candidate_that_the_study_chose(env):
    chosen = defaults.CANDIDATES["E"].options(env)
    assert zoo.make("ppo", env).options.model_dump(include=set(chosen)) == chosen


def test_the_learning_rate_in_use_is_logged():
    options = {"n_envs": 1, "n_steps": 8, "log_freq": 8, "critic_learning_rate": 0.5} | QUICK
    agent = zoo.make("ppo", "MountainCar-v0", total_steps=32, final_fraction=0, **options)
    logged = [agent.learn(8).metrics["learning_rate"] for _ in range(3)]
    assert logged == pytest.approx([1.5e-3, 1e-3, 0.5e-3])


def test_every_preset_is_valid():
    for algorithm, by_env in zoo.settings.presets.presets().items():
        for env, values in by_env.items():
            assert env.startswith("MinAtar/") or making.find(env)
            options = zoo.settings.options.validate(
                registry.algorithm(algorithm).options_type, values
            )
            assert options.total_steps
