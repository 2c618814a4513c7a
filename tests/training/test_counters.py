"""Schedules, delays and intervals count the run's whole life, whatever the sizes."""

import numpy as np
import pytest

import zoo
from zoo.settings.streams import Streams
from zoo.training.normalizers import RunningMoments

SMALL = {"net_arch": [8], "compile": False, "eval_freq": 0, "backend": "torch"}
OFF = {"learning_starts": 20, "batch_size": 8, "train_freq": 1, "gradient_steps": 1}
RUNS = {
    "vpg": ("CartPole-v1", {"n_envs": 3, "n_steps": 7, "normalize_obs": True}),
    "ppo": ("Pendulum-v1", {"n_envs": 3, "n_steps": 11, "batch_size": 10, "n_epochs": 2}),
    "naf": ("Pendulum-v1", OFF | {"n_envs": 3, "exploration": "ou"}),
    "td3": ("Pendulum-v1", OFF | {"n_envs": 3, "policy_delay": 3, "prioritized": True}),
    "bdq": ("CartPole-v1", OFF | {"n_envs": 3, "target_update_interval": 50}),
}


def make(algorithm, **options):
    env, own = RUNS[algorithm]
    return zoo.make(algorithm, env, **SMALL | own | options)


def updates_of(agent):
    """A list that fills with (step, batch, rates) as the agent learns."""
    seen, update = [], agent.learner.update

    def spy(batch, rates, carry=()):
        seen.append((agent.steps, {key: x.copy() for key, x in batch.items()}, rates))
        return update(batch, rates, carry)

    agent.learner.update = spy
    return seen


@pytest.mark.parametrize("algorithm", RUNS)
def test_learning_in_pieces_with_evaluations_between_changes_nothing(algorithm):
    options = {"total_steps": 150, "lr_schedule": "linear", "eval_max_steps": 200}
    whole = make(algorithm, **options).learn(150)
    pieces = make(algorithm, **options | {"eval_freq": 40, "eval_episodes": 1})
    for steps in (1, 1, 35, 64, 49):
        pieces.learn(steps).evaluate(1, deterministic=False)
        pieces.predict(pieces.observation_space.sample(), deterministic=False)
    assert pieces.steps == whole.steps == 150
    np.testing.assert_equal(pieces.learner.export_state(), whole.learner.export_state())
    np.testing.assert_equal(pieces.episodes, whole.episodes)
    other_seed = make(algorithm, **options, seed=1).learn(150).weights()
    assert not any(
        np.array_equal(x, other_seed[k]) for k, x in whole.weights().items() if x.ndim == 2
    )


def test_schedules_run_over_total_steps_and_end_above_zero():
    options = {"learning_rate": 1e-2, "critic_learning_rate": 1e-3, "clip_range": 0.2}
    agent = make("ppo", total_steps=99, lr_schedule="linear", clip_schedule="linear", **options)
    seen = updates_of(agent)
    agent.learn(40).learn(59)
    for (_, _, rates), share in zip(seen, (0.67, 0.34, 0.01), strict=True):
        assert rates == pytest.approx(
            {"actor": 1e-2 * share, "critic": 1e-3 * share, "clip_range": 0.2 * share}
        )


def test_total_steps_is_the_longer_of_the_preset_and_the_first_learn():
    assert make("vpg").learn(30).options.total_steps == 500_000
    no_preset = zoo.make("vpg", "MountainCar-v0", **SMALL)
    assert no_preset.learn(400).options.total_steps == 400


def test_targets_are_copied_once_an_interval_that_n_envs_does_not_divide():
    agent = make("bdq", gradient_steps=2)
    seen = updates_of(agent)
    agent.learn(160)
    copies = [
        (step, batch["copy_target"].tolist())
        for step, batch, _ in seen
        if batch["copy_target"].any()
    ]
    assert copies == [(51, [True, False]), (102, [True, False]), (150, [True, False])]


def test_train_freq_counts_vector_steps_and_minus_one_steps_once_a_transition():
    agent = make("td3", train_freq=4, gradient_steps=-1)
    seen = updates_of(agent)
    agent.learn(50)
    assert [(step, batch["reward"].shape) for step, batch, _ in seen] == [
        (s, (12, 8)) for s in (24, 36, 48)
    ]


def test_a_stream_is_not_shifted_by_another():
    alone, together = Streams(3), Streams(3)
    other = together["replay"].random(5)
    first = alone["shuffles"].random(5)
    np.testing.assert_array_equal(first, together["shuffles"].random(5))
    assert not np.array_equal(first, other)


def test_running_moments_equal_those_of_all_the_rows():
    rows = np.random.default_rng(0).normal(1e4, 3.0, (40, 2))
    moments = RunningMoments((2,))
    for chunk in np.split(rows, [1, 2, 9, 10]):
        moments.update(chunk)
    np.testing.assert_allclose([moments.mean, moments.var], [rows.mean(0), rows.var(0)], rtol=1e-10)
