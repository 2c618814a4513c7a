"""Replay against a plain list of every transition."""

import cpprb
import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from tests.envs.tiny import Walk, make
from zoo.replay.buffer import Replay, bytes_a_row
from zoo.replay.priorities import Priorities
from zoo.replay.ring import Ring
from zoo.seam import prefixed
from zoo.settings.options import OffPolicyOptions

OBS, ACTION = {"0": ((), np.dtype(np.int64))}, {"continuous": ((1,), np.dtype(np.float64))}


def filled(options, steps, rng):
    """Every observation is a number of its own, too large for float32, so none can stand in."""
    replay, rows, n = Replay(options, OBS, ACTION), [], options.n_envs
    obs = 2**40 + np.arange(n)
    for t in range(steps):
        next_obs = 2**40 + np.arange(n) + n * (2 * t + 1)
        action, reward, fate = rng.random((n, 1)), rng.random(n), rng.integers(6, size=n)
        terminated, truncated = fate == 0, fate == 1
        replay.add(
            {"0": obs}, {"continuous": action}, reward, terminated, truncated, {"0": next_obs}
        )
        rows += zip(obs, action, reward, terminated, truncated, next_obs, strict=True)
        obs = next_obs + n * (terminated | truncated)
    return replay, rows


def test_a_row_is_right_whether_or_not_later_ones_have_been_stored():
    ring = Ring(5, OBS)
    for number in range(100):
        ring.add({"0": np.array([number])})
        for wanted in range(max(number - 4, 0), number + 1 - number % 4):
            assert ring.get(np.array([wanted]))["0"] == wanted


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(3, 50), st.integers(1, 5), st.integers(1, 70), st.booleans())
def test_every_row_is_the_true_n_step_transition(n_envs, size, n_steps, steps, restored):
    options = OffPolicyOptions(n_envs=n_envs, buffer_size=size, n_steps=n_steps, gamma=0.5)
    replay, rows = filled(options, steps, np.random.default_rng([size, steps]))
    if restored:
        replay, old = Replay(options, OBS, ACTION), replay
        replay.restore(old.state(), old.shards())
    held = np.arange(len(rows))[-(size // n_envs * n_envs) :]
    batch = replay.transitions(held)
    for i, first in enumerate(held):
        total, discount = 0.0, 1.0
        for *_, reward, terminated, truncated, next_obs in rows[first::n_envs][:n_steps]:  # noqa: B007
            total, discount = total + discount * reward, discount * 0.5 * (not terminated)
            if terminated or truncated:
                break
        assert (batch["obs.0"][i], batch["continuous"][i]) == rows[first][:2]
        assert (batch["reward"][i], batch["discount"][i]) == pytest.approx((total, discount))
        assert terminated or batch["next.0"][i] == next_obs
    assert set(replay.last_obs) == {row for row in held if rows[row][4]}


@pytest.mark.parametrize("prioritized", [False, True])
def test_draws_are_seeded_and_cover_just_the_rows_held(prioritized):
    options = OffPolicyOptions(n_envs=2, buffer_size=10, prioritized=prioritized)
    replay, _ = filled(options, 8, np.random.default_rng(0))
    one, other = (replay.draw((3, 99), 0.5, np.random.default_rng(1))[0] for _ in range(2))
    assert (one == other).all() and set(one) == set(range(6, 16))


def test_priorities_set_the_odds_and_the_weights():
    tree, slots = Priorities(5000, alpha=0.5), np.array([0, 33, 4000, 4999])
    tree.update(slots[:3], np.array([1.0, 4.0, 9.0]))
    tree.add(slots[3:])  # takes the largest, so the odds are 1 : 2 : 3 : 3
    drawn, weights = tree.draw((50, 90), 0.5, np.random.default_rng(0))
    assert [np.mean(drawn == slot) for slot in slots] == pytest.approx(
        np.array([1, 2, 3, 3]) / 9, abs=1e-3
    )
    assert [weights[drawn == slot][0] for slot in slots] == pytest.approx(
        np.array([1, 2, 3, 3]) ** -0.5
    )


def test_a_deep_tree_draws_by_its_leaves_alone():
    rng, tree, restored = (
        np.random.default_rng(0),
        Priorities(200_000, 1.0),
        Priorities(200_000, 1.0),
    )
    for _ in range(20):
        tree.update(rng.integers(200_000, size=50), 10 ** rng.uniform(-6, 3, 50))
        tree.draw((1, 4), 1.0, rng)
    restored.restore(tree.state(200_000))
    np.testing.assert_array_equal(restored.roots, tree.roots)
    slots, _ = tree.draw((3, 64), 1.0, np.random.default_rng(1))
    strata = (np.arange(64) + np.random.default_rng(1).random((3, 64))) / 64
    running = tree.leaves.cumsum()
    assert len(tree.levels) == 2
    np.testing.assert_array_equal(slots, running.searchsorted(strata * running[-1]))


def test_cpprb_gathers_the_rows_that_it_is_asked_for():
    buffer = cpprb.ReplayBuffer(3, {"x": {"dtype": np.uint8}})
    buffer.add(x=[1, 2, 3])
    buffer.add(x=4)
    np.testing.assert_array_equal(
        buffer._encode_sample(np.array([2, 0, 0]))["x"], np.uint8([[3], [4], [4]]), strict=True
    )


class Screen(Walk):
    def __init__(self):
        super().__init__()
        self.observation_space = Box(0, 255, (84, 84, 4), np.uint8)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.low, {}


def test_an_image_is_held_once_as_bytes():
    replay = make("bdq", Screen, buffer_size=100, n_steps=3, n_envs=2)._run.ready().replay
    held = [ring.buffer._encode_sample([0]) for ring in (replay.observations.ring, replay.steps)]
    assert 84 * 84 * 4 < sum(x.nbytes for row in held for x in row.values()) < 84 * 84 * 4 + 32


@settings(max_examples=100, deadline=None, derandomize=True)
@given(*(st.integers(*ends) for ends in ((1, 3), (2, 4), (3, 20), (1, 30), (0, 2))))
def test_stacks_are_rebuilt_from_single_frames(n_envs, depth, size, steps, restored):
    options = OffPolicyOptions(n_envs=n_envs, buffer_size=size, frame_stack=depth)
    fields = {"0": ((depth, 2), np.dtype(np.uint8)), "mask": ((2,), np.dtype(bool))}
    rng, replay, rows = np.random.default_rng([size, steps]), Replay(options, fields, ACTION), []

    def look(frames):  # so few values that frames often repeat by chance
        stacks = rng.integers(2, size=(n_envs, frames, 2), dtype=np.uint8).repeat(
            depth // frames, 1
        )
        return {"0": stacks, "mask": rng.random((n_envs, 2)) < 0.5}

    obs = look(1)
    for t in range(steps):
        if t == steps // 2 and restored:
            replay, old = Replay(options, fields, ACTION), replay
            shards = list(old.shards())
            if restored == 2:  # as format 1 wrote them, split in mid-step
                held = np.arange(old.count - len(old), old.count)
                whole = [x for x in np.array_split(held, 2) if len(x)]
                shards = [
                    prefixed("obs", old.observations.get(x)) | old.steps.get(x) for x in whole
                ]
            replay.restore(old.state(), iter(shards))
        following, ended = look(1), rng.random(n_envs) < 0.3
        following["0"][:, :-1] = obs["0"][:, 1:]
        zeros = np.zeros(n_envs)
        replay.add(obs, {"continuous": zeros[:, None]}, zeros, zeros > 0, ended, following)
        rows += zip(obs["0"], obs["mask"], following["0"], strict=True)
        obs = {k: np.where(ended, look(1)[k].T, x.T).T for k, x in following.items()}
    held = np.arange(len(rows))[-len(replay) :]
    batch = replay.transitions(held)
    for column, key in enumerate(("obs.0", "obs.mask", "next.0")):
        np.testing.assert_array_equal(batch[key], [rows[row][column] for row in held])


def test_a_million_atari_steps_take_under_8_gib():
    stack = {"0": ((4, 84, 84), np.dtype(np.uint8))}
    assert 10**6 * bytes_a_row(OffPolicyOptions(frame_stack=4), stack, ACTION) < 6.7 * 2**30


def test_a_buffer_that_cannot_fit_is_refused_at_once():
    with pytest.raises(zoo.OptionError, match=r"needs 26,302\.\d GiB, but .* Lower buffer_size"):
        make("bdq", Screen, buffer_size=10**9)
