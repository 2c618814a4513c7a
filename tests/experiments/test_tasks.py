"""Each run trains on, is scored on and is compared under the task that was asked for."""

import gymnasium as gym
import pytest

import zoo
from tests.experiments.test_sweep import SMALL
from zoo.cli import main
from zoo.experiments import grid

LAKE = {"algorithms": "vpg", "envs": "FrozenLake-v1", "seeds": 1}
RUN = {key: x for key, x in SMALL.items() if key != "episodes"}


@pytest.mark.parametrize(
    "varied",
    [
        'env_kwargs = [{map_name = "4x4"}, {map_name = "8x8"}]',
        'env_kwargs.map_name = ["4x4", "8x8"]',
        '"env_kwargs.map_name" = ["4x4", "8x8"]',
    ],
)
def test_varied_arguments_join_the_fixed_ones(tmp_path, varied):
    (tmp_path / "s.toml").write_text(f"env_kwargs.max_episode_steps = 9\n[vary]\n{varied}")
    settings = grid.layered(tmp_path / "s.toml", LAKE | {"env_kwargs": {"is_slippery": False}})
    jobs = grid.plan(tmp_path, *settings).jobs
    fixed = {"max_episode_steps": 9, "is_slippery": False}
    assert [x.options["env_kwargs"] for x in jobs] == [
        fixed | {"map_name": name} for name in ("4x4", "8x8")
    ]
    assert jobs[0].directory != jobs[1].directory


@pytest.mark.parametrize(
    "line",
    [
        "vary.learnin_rate = [1e-3]",
        "vary.learning_rate = [-1]",
        "vary.learning_rate = 1",
        'seeds = "5"',
        "backends = 3",
        "episodes = 0",
        'algorithms = ["ppoo"]',
        'algorithm = ["ppo", "vpg"]',
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, line):
    (tmp_path / "s.toml").write_text(line)
    algorithm = None if line.startswith("algorithm") else "vpg"
    with pytest.raises(zoo.OptionError, match="s.toml: "):
        zoo.sweep(algorithm, "CartPole-v1", config=tmp_path / "s.toml", out=tmp_path)


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_a_new_cap_on_episodes_scores_the_runs_again(tmp_path, in_process):
    def means(**settings):
        assert not zoo.sweep("vpg", "CartPole-v1", out=tmp_path, **SMALL | settings).failed
        return [summary.mean for summary in zoo.compare(tmp_path).summaries]

    assert means(seeds=1, eval_max_steps=3) == [3]
    assert "Capped episodes" in str(zoo.compare(tmp_path)) and "2 of 2" in str(
        zoo.compare(tmp_path)
    )
    (mean,) = means(seeds=2)
    assert mean > 7 and "Capped" not in str(zoo.compare(tmp_path))


def test_an_environment_that_workers_cannot_import(tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, "Mine-v1", gym.spec("CartPole-v1"))
    (reason,) = zoo.sweep("vpg", "Mine-v1", out=tmp_path, seeds=1, **SMALL).failed.values()
    assert "module that workers can import" in reason


@pytest.mark.parametrize("other", [["--env", "CartPole-v0"], ["--wrapper", "TimeLimit(3)"]])
def test_a_score_is_saved_only_for_the_task_of_the_run(tmp_path, capsys, other):
    zoo.make("vpg", "CartPole-v1", **RUN).save(tmp_path)
    assert main(["eval", str(tmp_path), "--save-score", *other]) == 2
    assert "not the environment that the run was trained on" in capsys.readouterr().err
    assert not (tmp_path / "scores.json").exists()


def test_linked_runs_and_other_spellings_are_one_group(tmp_path, in_process):
    arguments = [("size", 9), ("limit", 5)]
    (tmp_path / "all").mkdir()
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    (tmp_path / "walks.py").write_text(
        "import tests.runs.common as c\ndef Walk(size, limit): return c.Walk(limit)"
    )
    for seed, module in enumerate(["walks", "./walks.py"]):
        settings = {"env_kwargs": dict(arguments[:: 1 - 2 * seed]), "seeds": [seed]}
        env = f"{tmp_path}/{module}:Walk"
        assert not zoo.sweep("vpg", env, out=tmp_path / str(seed), **SMALL | settings).failed
        (tmp_path / f"all/{seed}").symlink_to(tmp_path / str(seed))
    (summary,) = zoo.compare(tmp_path / "all").summaries
    assert sorted(summary.scores.keys()) == [0, 1]
