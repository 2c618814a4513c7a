"""What an export refuses, and what it leaves on disk when it fails."""

import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import zoo
from benchmarks.exports.policies import MOTORS, VECTOR, scrambled
from tests.networks import own_keras, own_tasks, own_torch
from zoo.algorithms import registry
from zoo.cli import main
from zoo.export.folder import saved_model_folder

SAVED_MODEL = ["saved_model.pb", "variables/variables.index"]


@pytest.fixture(scope="module")
def agent():
    return scrambled("ppo", VECTOR, MOTORS)


def fill(folder, names, text="old"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {x.relative_to(folder): x.is_file() and x.read_bytes() for x in folder.rglob("*")}


@pytest.mark.parametrize(
    "name, format, message",
    [
        ("policy.pt", None, "ends in .onnx, .pt2, .keras or .tflite"),
        ("policy", None, "set format to savedmodel"),
        ("policy.onnx", "tflit", "Did you mean 'tflite'"),
        ("policy.onnx", "tflite", "end the name in .tflite"),
        ("policy", "keras", "end the name in .keras"),
        ("notes.txt", "onnx", "is not replaced"),
        ("notes.txt", "savedmodel", "is a file"),
        ("model", "savedmodel", "holds assets.extra"),
        (".", "savedmodel", "is not replaced"),
        ("folder.pt2", None, "Name a file"),
        ("notes.txt/model", "savedmodel", "Cannot write"),
    ],
)
def test_a_wrong_path_or_format_changes_nothing(agent, name, format, message, tmp_path):
    fill(tmp_path, ["notes.txt", "folder.pt2/notes.txt"])
    fill(tmp_path / "model", [*SAVED_MODEL, "assets.extra/warmup"])
    before = contents(tmp_path)
    with pytest.raises(zoo.ZooError, match=message):
        agent.export(tmp_path / name, format)
    assert contents(tmp_path) == before


def test_the_command_replaces_a_saved_model_behind_a_link(tmp_path):
    zoo.make("ppo", "CartPole-v1", n_envs=1).save(tmp_path / "run", policy_only=True)
    fill(tmp_path / "model", [*SAVED_MODEL, "variables/variables.data-00001-of-00002"])
    (tmp_path / "link").symlink_to("model")
    out = ["--format", "savedmodel", "--out", str(tmp_path / "link")]
    assert main(["export", str(tmp_path / "run"), *out]) == 0
    assert (tmp_path / "link").is_symlink() and len(list(tmp_path.iterdir())) == 3
    assert b"old" not in contents(tmp_path / "model").values()
    with saved_model_folder(tmp_path / "model"):  # and all that it wrote may be replaced in turn
        pass


def test_the_working_directory_is_not_replaced(agent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(zoo.OptionError, match="working directory"):
        agent.export(".", "savedmodel")


@pytest.mark.parametrize("format", ["pt2", "keras", "savedmodel", "tflite"])
def test_a_failed_write_keeps_the_old_model(agent, format, tmp_path, monkeypatch):
    def half(graph, path):
        (path / "saved_model.pb" if path.is_dir() else path).write_text("half")
        raise OSError(28, "No space left on device")

    exporter = registry.exporter("torch" if format == "pt2" else "tensorflow")
    monkeypatch.setattr(exporter, f"write_{format}", half)
    fill(tmp_path, ["a.pt2", "a.keras", "a.tflite", "a.savedmodel/saved_model.pb"])
    before = contents(tmp_path)
    with pytest.raises(zoo.RunError, match="No space left"):
        agent.export(tmp_path / f"a.{format}")
    assert contents(tmp_path) == before


def test_an_interrupted_swap_puts_the_old_folder_back(tmp_path, monkeypatch):
    def rename(path, target, rename=Path.rename):
        if path.suffix == ".partial":
            raise KeyboardInterrupt
        return rename(path, target)

    fill(tmp_path / "model", SAVED_MODEL)
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt), saved_model_folder(tmp_path / "model") as new:
        fill(new, SAVED_MODEL, "new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("backend, suffix", [("torch", "pt2"), ("tensorflow", "tflite")])
def test_a_missing_framework_is_named(agent, backend, suffix, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, backend, None)
    native = agent.to_torch if backend == "torch" else agent.to_keras
    for use in (native, lambda: agent.export(tmp_path / "new" / f"policy.{suffix}")):
        with pytest.raises(zoo.ZooError, match=rf"pip install 'parity-zoo\[{backend}\]'"):
            use()
    assert not contents(tmp_path)


def test_an_encoder_stays_in_its_framework(tmp_path):
    in_torch = zoo.make("ppo", own_tasks.Items, encoder=own_torch.Pooled)
    with pytest.raises(zoo.OptionError, match="PyTorch code.* Choose from onnx, pt2,"):
        in_torch.export(tmp_path / "policy.tflite")
    with pytest.raises(zoo.OptionError, match="TensorFlow code"):
        zoo.make("ppo", own_tasks.Items, encoder=own_keras.Pooled).to_torch()
    assert not contents(tmp_path)


class Raw(own_keras.keras.Layer):
    def __init__(self, observation_space):
        super().__init__()

    def call(self, items):
        ops = own_keras.keras.ops
        return ops.reshape(items, (ops.shape(items)[0], -1))


def test_an_encoder_that_reads_the_batch_size_is_refused_as_a_keras_file_alone(tmp_path):
    agent = zoo.make("ppo", own_tasks.Items(box=True), encoder=Raw, n_envs=1, head_scale=1.0)
    with pytest.raises(zoo.ZooError, match="Export it as savedmodel or tflite"):
        agent.export(tmp_path / "policy.keras")
    assert not contents(tmp_path)
    obs = agent.observation_space.sample()[None]
    np.testing.assert_allclose(agent.to_keras()(obs), agent.predict(obs), atol=1e-5)


def test_litert_refuses_an_observation_that_float32_cannot_hold(tmp_path):
    agent = scrambled("ppo", Box(0, 2e9, (1,), np.float64), MOTORS)
    agent.set_weights(agent.weights() | {"normalizer.obs.mean": np.array([1.7e9])})
    with pytest.raises(zoo.ZooError, match="float32, which cannot hold an observation"):
        agent.export(tmp_path / "policy.tflite")


def test_a_key_that_pytorch_would_run_as_code_is_refused(tmp_path):
    with pytest.raises(zoo.SpaceError, match="quotation mark"):
        scrambled("ppo", Dict({"it's": VECTOR}), MOTORS).export(tmp_path / "policy.pt2")
