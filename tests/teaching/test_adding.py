"""docs/adding-an-algorithm.md, followed to the letter against an installed wheel."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zoo
from zoo.algorithms import registry
from zoo.cli import main

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/adding-an-algorithm.md").read_text()
FILES = re.findall(r'^```python title="(.*?)"\n(.*?)^```', GUIDE, re.S | re.M)
(COMMANDS,) = re.findall(r"^```sh\n(.*?)^```", GUIDE, re.S | re.M)
TUNE = "--steps 1010 --trials 1 --seeds 1 --final-seeds 1 --out runs/tune"
RUN = """
import shlex, sys, backends, zoo.cli
assert all(package.__file__.startswith(sys.argv[1]) for package in (zoo, backends))
for line in sys.stdin:
    assert zoo.cli.main(shlex.split(line)[1:]) == 0, line
    if line.split()[1] in ("list", "explain"):
        assert not {"torch", "tensorflow"} & set(sys.modules), line
"""
BOTH = '"torch": "my_ddpg.in_torch:DDPG", "tensorflow": "my_ddpg.in_keras:DDPG"'
ONLY_TORCH = BOTH, BOTH.partition(", ")[0]
ONLY_KERAS = BOTH, BOTH.partition(", ")[2]


def write_package(folder, *edits):
    (folder / "my_ddpg").mkdir(parents=True)
    assert all(any(old in text for _, text in FILES) for old, _ in edits)
    for name, text in FILES:
        for old, new in edits:
            text = text.replace(old, new)
        (folder / name).write_text(text)


def forget():
    for name in [name for name in sys.modules if name.startswith("my_ddpg")]:
        del sys.modules[name]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    forget()


def test_the_guide_works_against_an_installed_wheel(tmp_path):
    source, site, project = tmp_path / "source", tmp_path / "site", tmp_path / "project"
    for package in ("zoo", "backends"):
        shutil.copytree(ROOT / package, source / package)
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    pip = "-m pip install --quiet --no-index --no-deps --no-build-isolation --no-compile --target"
    subprocess.run([sys.executable, *pip.split(), site, source], check=True)  # by way of a wheel
    write_package(project)
    done = subprocess.run(
        [sys.executable, "-P", "-c", RUN, site],
        input=f"{COMMANDS}zoo tune my_ddpg:DDPG Pendulum-v1 {TUNE}\n",
        cwd=project,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (project / "ddpg.onnx").exists()
    for line in ("The backends agree.", "Saved 1,040 steps", "1 finished", "GradientTape", "tau"):
        assert line in done.stdout


def test_the_public_names_exist_and_cover_the_guides_imports():
    public = set()
    for modules, names in re.findall(r"^\| (`.*?) \| (.*) \|$", GUIDE, re.M):
        for backend in registry.BACKENDS:
            for module in re.findall("`(.*?)`", modules.replace(".B", f".{backend}")):
                public |= {(module, name) for name in re.findall("`(.*?)`", names)}
    for module, name in public:
        found = importlib.import_module(module)
        assert hasattr(found, name) or importlib.import_module(f"{module}.{name}")
    imports = re.findall(r"^from ((?:zoo|backends)\S*) import (.*)$", GUIDE, re.M)
    assert imports and {(x, name) for x, names in imports for name in names.split(", ")} <= public


def test_one_backend_is_enough_to_train(here, monkeypatch):
    write_package(here, ONLY_KERAS)
    monkeypatch.setenv("ZOO_BACKEND", "torch")
    agent = zoo.make("./my_ddpg:DDPG", "Pendulum-v1", learning_starts=8, batch_size=8)
    before = agent.weights()["actor.mlp.head.bias"]
    assert agent.learn(12).weights()["actor.mlp.head.bias"] != before
    assert agent.backend == "tensorflow"
    with pytest.raises(zoo.BackendError, match="no learner for torch. Use the tensorflow"):
        zoo.make("my_ddpg:DDPG", "Pendulum-v1", "torch")
    with pytest.raises(zoo.OptionError, match="these checks need two"):
        zoo.check_parity("my_ddpg:DDPG", checks="shadow")


def test_it_takes_the_users_encoder_and_is_evaluated_from_its_checkpoint(here, capsys):
    write_package(here)
    encoder = "torch.nn:Identity"  # it ignores the space that it is built with
    options = {"encoder": encoder, "learning_starts": 8, "batch_size": 8}
    agent = zoo.make("my_ddpg:DDPG", "Pendulum-v1", **options).learn(12)
    agent.save("run")
    words = ["eval", "run", "--episodes", "1", "--json"]
    assert main(words) != 0
    assert "--algorithm my_ddpg:DDPG" in capsys.readouterr().err
    assert main([*words, "--algorithm", "my_ddpg:DDPG", "--encoder", encoder]) == 0
    assert f'"mean": {agent.evaluate(1).mean}' in capsys.readouterr().out


def test_one_backend_is_held_to_the_spec_and_its_failure_imports_nothing(here, capsys):
    wrong_tau = "self.variables, self.options.tau", "self.variables, 0.5"
    write_package(here, ONLY_TORCH, wrong_tau)
    report = zoo.check_parity("my_ddpg:DDPG", out="report")
    (failure,) = report.failures
    assert failure.check == "update" and "target." in failure.where
    assert {result.check for result in report.results} == {"functions", "update"}
    assert "compared with the spec alone" in str(report) and "backends DIS" not in str(report)
    assert json.loads((here / "report/report.json").read_text())["unjudged"]

    forget()
    with pytest.raises(zoo.OptionError, match=re.escape(failure.replay)):
        zoo.replay_parity(failure.replay.split()[-1])
    assert "my_ddpg" not in sys.modules
    assert main(failure.replay.split()[1:]) == 1
    assert "target." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("my_dpg:DDPG", [], "Cannot import 'my_dpg'"),
        ("my_ddpg:DDGP", [], "has no class 'DDGP'"),
        ("my_ddpg:DDPGOptions", [], "is not an algorithm"),
        ("my_ddpg:DDPG", [(BOTH, "")], "lacks learners"),
        ("my_ddpg:DDPG", [('"torch": ', '"jax": ')], "Map 'torch', 'tensorflow' or both"),
        ("my_ddpg:DDPG", [("def value(setup", "def worth(setup")], "lacks spec.value"),
        ("my_ddpg:DDPG", [('"actor_loss", [self.actor]', '"actor_loss", []')], "in 0 optimisers"),
        ("my_ddpg:DDPG", [("in_torch:", "in_troch:")], "Cannot import 'my_ddpg.in_troch'"),
        ("my_ddpg:DDPG", [("has_target = True", "")], "target.actor.* is absent in my_ddpg.in_"),
    ],
)
def test_mistakes_are_named(here, name, edits, message):
    write_package(here, *edits)
    with pytest.raises(zoo.ZooError, match=message):
        zoo.make(name, "Pendulum-v1", "torch", learning_starts=0).learn(1)
