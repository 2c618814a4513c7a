"""Other people's packages: EnvPool, and those that register environments."""

import sys
from importlib import metadata

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import Walk, make, same_weights


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Two packages: one lists an id when imported, and one composes its ids in an entry point."""
    entry = "entry_point='tests.envs.tiny:Walk'"
    files = {
        "roads/__init__.py": f"import gymnasium\ngymnasium.register('merging-v7', {entry})",
        "minigames/__init__.py": "import gymnasium\n"
        f"def register():\n    gymnasium.register('MiniGames/' + 'Walk-v1', {entry})",
        "minigames-1.dist-info/entry_points.txt": "[gymnasium.envs]\ngames = minigames:register",
    }
    for name in ("roads", "minigames"):
        files[f"{name}-1.dist-info/METADATA"] = f"Name: {name}\nRequires-Dist: gymnasium>=1"
        files[f"{name}-1.dist-info/RECORD"] = f"{name}/__init__.py,,"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(
        metadata, "distributions", lambda: metadata.Distribution.discover(path=[str(tmp_path)])
    )
    yield
    for name in ("merging-v7", "MiniGames/Walk-v1"):
        gym.registry.pop(name, None)


@pytest.mark.parametrize(
    ("name", "package"), [("merging-v7", "roads"), ("MiniGames/Walk-v1", "minigames")]
)
def test_an_unknown_id_names_the_package_that_registers_it(name, package, installed):
    with pytest.raises(zoo.EnvError, match=f"write {package}:{name},"):
        make("vpg", name)
    assert package not in sys.modules
    assert make("vpg", f"{package}:{name}").observation_space == Walk().observation_space


def test_any_other_unknown_id_mentions_modules_and_suggests_only_a_near_one(installed):
    with pytest.raises(zoo.EnvError, match=r"'fast-lane-v0'\. If a package .* module:Id"):
        make("vpg", "fast-lane-v0")
    with pytest.raises(zoo.EnvError, match="Did you mean 'CartPole-v1'"):
        make("vpg", "Cartpol-v1")


def test_minigrid_is_told_its_wrapper():
    pytest.importorskip("minigrid")
    with pytest.raises(zoo.SpaceError, match="--wrapper minigrid.wrappers:ImgObsWrapper"):
        make("vpg", "minigrid:MiniGrid-Empty-5x5-v0")
    wrappers = ["minigrid.wrappers:ImgObsWrapper"]
    assert make("vpg", "MiniGrid-Empty-5x5-v0", wrappers=wrappers).learn(32).steps == 32


def test_envpool_gives_true_transitions_and_resumes_exactly(tmp_path):
    pytest.importorskip("envpool")
    settings = {"vec_env": "envpool", "n_envs": 2, "n_steps": 1, "total_steps": 200}
    agent = make("bdq", "CartPole-v1", **settings)
    agent.learn(90).save(tmp_path)
    rows = agent.learn()._run.ready().replay.transitions(np.arange(200))
    going = rows["discount"] > 0
    before, after = rows["obs.0"][going], rows["next.0"][going]
    np.testing.assert_allclose(after[:, 0], before[:, 0] + 0.02 * before[:, 1], atol=1e-6)
    assert (~going).sum() == len(agent.episodes) > 3 and agent.evaluate(1).mean >= 8
    assert same_weights(zoo.load(tmp_path).learn().weights(), agent.weights())
    with pytest.raises(zoo.EnvError, match="EnvPool has no tests.envs.tiny:Walk"):
        make("vpg", "tests.envs.tiny:Walk", vec_env="envpool")


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [(Walk, {}, "needs the environment's id"), ("CartPole-v1", {"frame_stack": 2}, "frame_stack")],
)
def test_envpool_refuses_what_it_would_leave_out(env, options, message):
    with pytest.raises(zoo.OptionError, match=message):
        make("vpg", env, vec_env="envpool", **options)


def test_envpool_follows_the_registered_time_limit(monkeypatch):
    pytest.importorskip("envpool")
    monkeypatch.setattr(gym.spec("Acrobot-v1"), "max_episode_steps", 10)
    agent = make("vpg", "Acrobot-v1", vec_env="envpool", n_envs=2).learn(40)
    assert agent.episodes[:, 2].tolist() == [10] * 4


def test_an_asynchronous_pool_is_refused():
    envpool = pytest.importorskip("envpool")
    pool = envpool.make("CartPole-v1", env_type="gymnasium", num_envs=4, batch_size=2)
    with pytest.raises(zoo.EnvError, match="without batch_size"):
        zoo.make("vpg", pool)


def test_a_run_cannot_move_into_envpool(tmp_path):
    make("vpg", "CartPole-v1").save(tmp_path)
    with pytest.raises(zoo.OptionError, match=r"into or out of EnvPool.*init_from"):
        zoo.load(tmp_path, vec_env="envpool")
