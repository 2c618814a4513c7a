"""The user's own encoder, in training and in checkpoints."""

import random
import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3.common import torch_layers
from torch import nn

import zoo
from tests.networks import own_keras, own_tasks, own_torch
from zoo.cli import main
from zoo.envs.trust import Untrusted
from zoo.errors import OptionError, ZooError

POOLED = {"torch": own_torch.Pooled, "tensorflow": own_keras.Pooled}
RICH = {"torch": own_torch.Rich, "tensorflow": own_keras.Rich}
ON = {"n_envs": 2, "n_steps": 8}
OFF = {"learning_starts": 8, "batch_size": 8, "buffer_size": 100, "train_freq": 4}
SMALL = {
    "ppo": ON | {"batch_size": 8, "n_epochs": 2},
    "vpg": ON,
    "td3": OFF | {"exploration": "parameter"},
    "naf": OFF,
    "sac": OFF,
    "bdq": OFF,
    "crossq": OFF,
}
both = pytest.mark.parametrize("backend", POOLED)


def task(algorithm, kind=own_tasks.Items):
    return partial(kind, box=algorithm in ("td3", "naf", "sac", "crossq"))


def make(algorithm, encoder, kind=own_tasks.Items, backend=None, **options):
    fixed = {"net_arch": [8], "total_steps": 48, "eval_freq": 0, "compile": False}
    options = SMALL[algorithm] | fixed | options
    return zoo.make(algorithm, task(algorithm, kind), backend, encoder=encoder, **options)


def observations(kind, count=5):
    return [kind().reset(seed=seed)[0] for seed in range(count)]


def assert_same(a, b):
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], err_msg=name)


def generators():
    return random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()


@pytest.mark.parametrize(
    ("algorithm", "backend"),
    [*((name, "torch") for name in SMALL), ("ppo", "tensorflow"), ("naf", "tensorflow")],
)
def test_it_trains_what_it_should_and_resumes_exactly(algorithm, backend, tmp_path):
    before = generators()
    agent = make(algorithm, POOLED[backend], weight_decay=0.1)
    start = agent.weights()
    agent.learn(24).save(tmp_path)
    agent.evaluate(1)
    end = agent.learn(24).weights()
    assert agent.backend == backend and generators() == before
    for name in start:
        if ".own.frozen" in name or ".own.detached" in name or "floor" in name:
            np.testing.assert_array_equal(start[name], end[name], err_msg=name)
        elif not name.startswith("target") and ("each.0.0.weight" in name or "running_" in name):
            assert not np.array_equal(start[name], end[name]), name
    if algorithm in ("ppo", "td3"):
        loaded = zoo.load(tmp_path, env=task(algorithm), encoder=POOLED[backend])
        assert_same(loaded.learn(24).weights(), end)


@both
def test_first_weights_follow_the_seed_and_targets_copy_them(backend):
    a, b, other = (make("td3", POOLED[backend], seed=seed).weights() for seed in (0, 0, 1))
    assert_same(a, b)
    name = "critic1.encoder.own.frozen.weight"
    assert not np.array_equal(a[name], other[name])
    assert not np.array_equal(a[name], a[name.replace("1", "2")])
    np.testing.assert_array_equal(a[name], a[f"target.{name}"])


@both
def test_ppo_starts_from_a_ratio_of_one_and_still_drops_out(backend):
    options = {"n_epochs": 1, "batch_size": 16, "head_scale": 3.0, "log_freq": 16}
    losses = []
    for rate in (0.0, 0.5):
        agent = make("ppo", POOLED[backend], encoder_kwargs={"rate": rate}, **options).learn(16)
        assert agent.metrics["kl"] < 1e-7
        losses.append(agent.metrics["value_loss"])
    assert losses[0] != losses[1]


@both
def test_batch_norm_moves_once_a_step_and_never_in_a_target(backend):
    """Branching DQN also calls its network on the next observations, and its target."""
    agent = make("bdq", POOLED[backend], encoder_kwargs={"rate": 0.0})
    name, obs = "encoder.own.norm.running_mean", np.array(observations(own_tasks.Items, 8))
    batch = {"obs.vector": obs.reshape(8, -1), "discrete": np.zeros((8, 1), int)}
    batch |= dict.fromkeys(["reward", "discount", "weight"], np.ones(8))
    start, means = agent.learner.export_state(), []
    for shift in (0, 5):
        agent.learner.import_state(start)
        more = {"next.vector": batch["obs.vector"] + shift, "copy_target": np.array(False)}
        agent.learner.step(batch | more, {"q": 1e-3})
        means.append(agent.weights()[name])
        assert not agent.weights()[f"target.{name}"].any()
    assert means[0].any()
    np.testing.assert_array_equal(*means)


@pytest.mark.filterwarnings("error::zoo.errors.ZooWarning")
def test_it_compiles_with_batch_norm():
    agent = make("naf", own_keras.Pooled, encoder_kwargs={"rate": 0.0}, compile=True).learn(16)
    assert agent.learner.compiled


def test_normalising_keeps_a_set_a_set():
    class Sideways(nn.Module):  # its items are the columns
        def __init__(self, observation_space):
            super().__init__()
            self.each = nn.Linear(5, 4)

        def forward(self, x):
            return self.each(x.transpose(1, 2)).tanh().sum(dim=1)

    obs = np.array(observations(own_tasks.Items))
    for encoder, axis in ((own_torch.Pooled, 1), (Sideways, 2)):
        agent = make("ppo", encoder).learn(32)
        assert agent.weights()["normalizer.obs.mean"].any()
        np.testing.assert_allclose(agent.value(obs), agent.value(np.flip(obs, axis)), atol=1e-5)


def test_what_an_encoder_is_given():
    seen = {}

    class Spy(nn.Module):
        def __init__(self, observation_space):
            super().__init__()
            assert observation_space["image"].shape == (3, 36, 38)

        def forward(self, obs):
            seen.update(obs)
            return obs["kind"]

    obs = observations(own_tasks.Mixed)[0]
    make("ppo", Spy, own_tasks.Mixed).learn(16).predict(obs)
    assert {x.dtype for x in seen.values()} == {torch.float32}
    np.testing.assert_allclose(seen["image"][0], obs["image"].transpose(2, 0, 1) / 255, 1e-6)
    np.testing.assert_array_equal(seen["words"][0], obs["words"])
    np.testing.assert_array_equal(seen["kind"][0], np.eye(4)[obs["kind"] - 1])


@pytest.mark.parametrize(
    ("encoder", "kind"),
    [
        (torch_layers.FlattenExtractor, own_tasks.Items),
        (torch_layers.NatureCNN, own_tasks.Screen),
        (torch_layers.CombinedExtractor, own_tasks.Mixed),
    ],
)
def test_the_extractors_of_stable_baselines3_work_unmodified(encoder, kind):
    agent = make("ppo", encoder, kind)
    before = agent.value(observations(kind)[0])
    assert agent.learn(16).value(observations(kind)[0]) != before


@both
def test_the_export_matches_predict_and_tells_no_secret(backend, tmp_path):
    kwargs = {"fault": "secret"}
    agent = make("naf", RICH[backend], own_tasks.Mixed, encoder_kwargs=kwargs, layer_norm=True)
    agent.learn(16).export(tmp_path / "policy.onnx")
    agent.save(tmp_path / "shared", policy_only=True)
    session, obs = (
        onnxruntime.InferenceSession(tmp_path / "policy.onnx"),
        observations(own_tasks.Mixed),
    )
    for rows in (obs, obs[:1]):
        feed = {key: np.array([one[key] for one in rows]) for key in rows[0]}
        np.testing.assert_allclose(session.run(None, feed)[0], agent.predict(rows), atol=1e-5)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        for word in (b"secret", b"own_torch", b"own_keras", b"site-packages"):
            assert word not in file.read_bytes(), file
    shared = zoo.load(tmp_path / "shared", encoder=RICH[backend])
    np.testing.assert_array_equal(shared.predict(obs), agent.predict(obs))


@both
def test_weights_carry_across(backend, tmp_path):
    (other,), obs = RICH.keys() - {backend}, observations(own_tasks.Mixed)
    env = task("vpg", own_tasks.Mixed)
    agent = make("vpg", RICH, own_tasks.Mixed, backend, threads=1).learn(16)
    agent.save(tmp_path)
    loaded = zoo.load(tmp_path, other, env=env, encoder=RICH)
    fresh = make("vpg", RICH[other], own_tasks.Mixed, seed=1)
    fresh.set_weights(agent.weights())
    for twin in (loaded, fresh):
        assert twin.backend == other
        np.testing.assert_allclose(twin.value(obs), agent.value(obs), atol=1e-4)
    moments = [
        sum(x.sum() for name, x in each.learner.export_state().items() if "adam.v." in name)
        for each in (agent, loaded)
    ]
    assert moments[0] == pytest.approx(moments[1], rel=1e-5)


def test_a_class_that_does_not_fit_the_run_is_refused(tmp_path):
    make("ppo", own_torch.Rich, own_tasks.Mixed).save(tmp_path)
    load = partial(zoo.load, tmp_path, encoder=own_keras.Rich)
    with pytest.raises(OptionError, match=r"out\.bias \(6,\).*last\.weight \(6, 6\)"):
        load(encoder_kwargs={"fault": "bias"})
    with pytest.raises(OptionError, match="With the same weights, Rich differs"):
        load(encoder_kwargs={"fault": "order"})
    with pytest.raises(ZooError, match=r"encoder=\.\.\..*own_torch:Rich"):
        zoo.load(tmp_path)


def bad(forward):
    def start(self, observation_space):
        nn.Module.__init__(self)

    return type("Bad", (nn.Module,), {"__init__": start, "forward": lambda self, x: forward(x)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": own_torch.Pooled, "backend": "tf"}, "written for torch"),
        ({"encoder": {"torch": own_keras.Pooled}}, "written for tensorflow"),
        ({"encoder": {"torch": own_torch.Pooled}, "backend": "tf"}, "no class for tensorflow"),
        ({"encoder": dict}, "neither a torch.nn.Module nor"),
        ({"encoder": nn.Flatten()}, "expected a class"),
        ({"encoder": bad(lambda x: x)}, r"shape \(8, 5, 3\)"),
        ({"encoder": bad(lambda x: x.flatten(1).squeeze())}, "for a batch of 1"),
        ({"encoder": bad(lambda x: (x, x))}, "returned a tuple"),
        ({"encoder": bad(lambda x: 1 / 0)}, "ZeroDivisionError"),
        ({"encoder": bad(lambda x: torch.rand_like(x[:, 0]))}, "random in evaluation mode"),
        ({"encoder": bad(lambda x: x.flatten(1).softmax(0))}, "mixes the rows"),
        ({"encoder": bad(lambda x: (x + 0.01 * x.mean(0)).flatten(1))}, "mixes the rows"),
        ({"encoder": own_torch.Pooled, "encoder_kwargs": {"depth": 2}}, "depth"),
    ],
)
def test_a_bad_encoder_is_refused_before_training(options, message):
    with pytest.raises(OptionError, match=message):
        make("ppo", **options)


@pytest.mark.parametrize("hold", [lambda x: [x], lambda x: {"a": (x,)}, lambda x: [x.weight]])
def test_weights_in_a_plain_container_are_refused(hold):
    class Listed(nn.Module):
        def __init__(self, observation_space, registered):
            super().__init__()
            self.dense = nn.Linear(3, 2)
            self.held = hold(self.dense if registered else nn.Linear(2, 2))

        def forward(self, items):
            return self.dense(items).flatten(1)

    make("ppo", Listed, encoder_kwargs={"registered": True})
    with pytest.raises(OptionError, match=r"self\.held.*nn\.ModuleList"):
        make("ppo", Listed, encoder_kwargs={"registered": False})


def test_rounding_is_not_taken_for_mixed_rows():
    class Deep(nn.Sequential):
        def __init__(self, observation_space):
            block = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
            attend = nn.TransformerEncoder(block, 6)
            super().__init__(nn.Linear(3, 64), attend, nn.Flatten(), nn.Linear(320, 7))

    assert make("ppo", Deep).weights()["encoder.own.3.bias"].size == 7


def test_the_first_refusal_names_all_the_code_and_imports_none(tmp_path, monkeypatch):
    env, wrapper = "tests.networks.own_tasks:Items", "gymnasium.wrappers:RecordEpisodeStatistics"
    encoder = "tests.networks.own_torch:Pooled"
    (tmp_path / "outside.py").write_text(
        "from zoo.algorithms import registry\nclass Mine(registry.algorithm('vpg')): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    zoo.make("outside:Mine", env, encoder=encoder, wrappers=[wrapper], **ON).save(tmp_path / "run")
    del sys.modules["outside"]
    with pytest.raises(Untrusted) as refusal:
        zoo.load(tmp_path / "run")
    whole = f"--algorithm outside:Mine --encoder {encoder} --env {env} --wrapper {wrapper}"
    assert refusal.value.flags == whole.split() and "outside" not in sys.modules
    assert str(refusal.value.as_command(["zoo", "resume"])).endswith(whole)
    assert str(refusal.value.as_command(["zoo", "export"])).endswith(f"--encoder {encoder}")


@both
def test_a_key_error_that_is_not_the_batchs_gives_its_line(backend, monkeypatch):
    def own_mistake(batch, rates):
        metrics = {"loss": batch["reward"]}
        return metrics["entropy"]

    for step, message in (
        (own_mistake, r"KeyError: 'entropy' \(.*test_own_encoder\.py, line \d+\)"),
        (lambda batch, rates: {}, "train_step must return 'td_error'"),
    ):
        agent = make("naf", None, backend=backend)
        monkeypatch.setattr(agent.learner, "train_step", step)
        with pytest.raises(OptionError, match=message) as refusal:
            agent.learn(16)
        assert "lack" not in str(refusal.value)


def test_the_commands_ask_for_the_class_again(tmp_path, capsys):
    run, name = str(tmp_path / "run"), "tests.networks.own_torch:Pooled"
    config = tmp_path / "config.toml"
    config.write_text(f'encoder = "{name}"\n[encoder_kwargs]\nwidth = 4\n')
    words = f"--config {config} --encoder-kwargs rate=0.5 --steps 16 --n-envs 2 --n-steps 8"
    assert (
        main(["train", "vpg", "tests.networks.own_tasks:Items", "--out", run, *words.split()]) == 0
    )
    assert zoo.load(run, encoder=name).options.encoder_kwargs == {"width": 4, "rate": 0.5}
    capsys.readouterr()
    assert main(["eval", run]) != 0
    command = shlex.split(capsys.readouterr().err.partition("run: ")[2])
    assert name in command and main(command[1:]) == 0


def test_a_sweep_takes_a_local_class_and_varies_its_arguments(tmp_path):
    class Local(own_torch.Pooled):
        pass

    settings = ON | {"total_steps": 16, "episodes": 1, "seeds": 1, "workers": 1, "encoder": Local}
    vary = {"encoder_kwargs.width": [2, 3]}
    done = zoo.sweep("vpg", "tests.networks.own_tasks:Items", out=tmp_path, vary=vary, **settings)
    assert not done.failed
    runs = [zoo.load(run, encoder=Local) for run in sorted(tmp_path.glob("*/seed0"))]
    assert [run.weights()["encoder.own.norm.bias"].size for run in runs] == [2, 3]
