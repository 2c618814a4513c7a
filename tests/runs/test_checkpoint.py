"""Damaged checkpoints are refused by name, and a checkpoint is only data."""

import json
import shlex
import sys

import psutil
import pytest
import safetensors.numpy

import zoo
from tests.runs.common import assert_same, contents, part_file, rewrite, small
from zoo.cli import main
from zoo.storage import checkpoint

OWN_CODE = """
import gymnasium as gym
from tests.runs.common import Walk

class Mine(Walk):
    pass

class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward
"""


def flip(data):
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


def test_it_is_json_and_safetensors(run):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    manifest = json.loads(checkpoint.manifest_path(run).read_text(), parse_constant=refuse)
    assert set(manifest["parts"]) == {"latest", "best", "optimizer", "training", "replay-0"}
    assert len(list((run / "checkpoint").iterdir())) == 6
    weights = safetensors.numpy.load_file(part_file(run, "latest"))
    assert weights.keys() == zoo.load(run).weights().keys()


@pytest.mark.parametrize("damage", [flip, lambda data: data[:-9], lambda data: b""])
@pytest.mark.parametrize("name", ["manifest", "latest", "best", "optimizer", "training"])
def test_a_damaged_file_is_refused_by_name(run, name, damage):
    path = checkpoint.manifest_path(run) if name == "manifest" else part_file(run, name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(zoo.RunError, match=f"{path.name} is truncated or altered"):
        zoo.load(run)


def test_an_edited_option_is_refused(run):
    path = checkpoint.manifest_path(run)
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(zoo.RunError, match="manifest.json is truncated or altered"):
        zoo.load(run)


@pytest.mark.parametrize("more", [[], ["--steps", "200"]])
@pytest.mark.parametrize("missing", [False, True])
def test_only_a_resume_reads_the_replay(run, missing, more, capsys):
    expected, path = zoo.load(run).evaluate(1).mean, part_file(run, "replay-0")
    path.unlink() if missing else path.write_bytes(flip(path.read_bytes()))
    before, agent = contents(run), zoo.load(run)
    assert agent.evaluate(1).mean == expected and len(agent.episodes) and agent.metrics
    assert main(["resume", str(run), *more]) == 2
    assert path.name in capsys.readouterr().err
    assert contents(run) == before


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda m: m.update(format=checkpoint.FORMAT + 1), "newer.*Upgrade"),
        (lambda m: m["parts"]["latest"].update(file="../options.json"), "altered"),
        (lambda m: m.pop("parts"), "altered"),
        (lambda m: m["recipe"].pop("action_space"), "not in the format that this version"),
        (lambda m: m["recipe"].update(algorithm="os"), "Unknown algorithm"),
        (lambda m: m["recipe"].update(backend="os"), "Unknown backend"),
    ],
)
def test_a_foreign_manifest_is_refused_by_name(run, change, message):
    rewrite(run, change)
    with pytest.raises(zoo.RunError, match=f"manifest.json.*{message}"):
        zoo.load(run)


def test_a_reader_keeps_its_checkpoint_while_the_run_goes_on(run):
    reader = zoo.load(run)
    writer = zoo.load(run, out=run).learn()
    assert_same(reader.learn(), writer)


def test_a_resumed_run_lets_go_of_its_old_files(run):
    agent = zoo.load(run, out=run)
    assert any(str(run) in file.path for file in psutil.Process().open_files())
    count = psutil.Process().num_fds()
    agent.learn(2)
    assert psutil.Process().num_fds() <= count - 5


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A module in the working directory, where a command would find it."""
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield
    sys.modules.pop("own_code", None)


@pytest.mark.parametrize(
    "recipe, options",
    [
        ({"env_id": "own_code:Mine"}, {}),
        ({"env_id": "own_code:Pendulum-v1"}, {}),
        ({"env_id": "ale_py:own_code:Mine"}, {}),
        ({"env_id": "ale_py:ALEInterface"}, {}),
        ({"env_id": "GymV26Environment-v0"}, {"env_kwargs": {"env_id": "own_code:Mine"}}),
        ({}, {"wrappers": ["own_code:Doubled"]}),
    ],
)
def test_loading_imports_nothing_that_a_checkpoint_names(run, own_code, recipe, options):
    rewrite(run, lambda m: (m["recipe"].update(recipe), m["recipe"]["options"].update(options)))
    agent = zoo.load(run)
    agent.predict(agent.observation_space.sample())
    agent.export("policy.onnx")
    for use in (agent.evaluate, agent.learn):
        with pytest.raises(zoo.EnvError, match="If you trust it, pass .* to zoo.load"):
            use()
    assert "own_code" not in sys.modules


@pytest.mark.parametrize("verb", ["resume", "eval"])
def test_the_refusal_gives_the_command_to_type(own_code, verb, capsys):
    wrappers = ["own_code:Doubled", "gymnasium.wrappers:TimeLimit(max_episode_steps=9)"]
    agent = small(env="own_code:Mine", wrappers=wrappers).learn(110)
    agent.save("my run")
    assert main([verb, "my run"]) == 2
    command = capsys.readouterr().err.partition("run: ")[2].strip()
    assert command == agent.command(verb, "my run")
    assert main(shlex.split(command)[1:]) == 0
    if verb == "resume":
        assert_same(zoo.load("my run"), agent.learn())


def test_a_class_passed_in_python_is_named_on_the_command_line(own_code, capsys):
    agent = small(env=__import__("own_code").Mine).learn(110)
    agent.save("run")
    assert main(["resume", "run"]) == 2
    assert capsys.readouterr().err.endswith("zoo resume run --env MODULE:Mine\n")
    assert main(["resume", "run", "--env", "own_code:Mine"]) == 0
    assert capsys.readouterr().out.endswith("zoo eval run --env own_code:Mine\n")
    assert_same(zoo.load("run"), agent.learn())


def test_an_id_that_the_users_code_registers_asks_for_that_code(run, capsys):
    rewrite(run, lambda m: m["recipe"].update(env_id="Mine-v3"))
    assert main(["eval", str(run)]) == 2
    assert capsys.readouterr().err.endswith("--env MODULE:Mine-v3\n")


def test_other_spaces_and_other_wrappers_are_refused(run):
    with pytest.raises(zoo.SpaceError, match="was made for"):
        zoo.load(run, env="MountainCarContinuous-v0").learn()
    with pytest.raises(zoo.EnvError, match="other rewards"):
        zoo.load(run, wrappers=["ClipReward(0, 1)"]).evaluate(1)
