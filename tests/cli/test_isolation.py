"""What a fresh process imports and prints, alone and from a built wheel."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = """
import sys
from importlib.machinery import PathFinder
class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in sys.argv[1].split() else super().find_spec(name, *rest)
sys.meta_path[sys.meta_path.index(PathFinder)] = Without
import zoo.cli
assert zoo.__file__.startswith(sys.path[1]), zoo.__file__
sys.exit(zoo.cli.main(sys.argv[2:]))
"""
pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The folder that a wheel of this checkout unpacks to."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for package in ("zoo", "backends"):
        shutil.copytree(ROOT / package, source / package)
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    return site


def run(wheel, folder, without, words, **env):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("TF_", "ZOO_"))} | env
    command = [sys.executable, "-c", COMMAND, without, *words.split()]
    env |= {"PYTHONPATH": str(wheel)}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("backend", "other"), [("torch", "tensorflow keras"), ("tensorflow", "torch")]
)
def test_each_backend_trains_quietly_without_the_other(wheel, tmp_path, backend, other):
    # Keras settings that would put it on another framework, float type and image layout
    settings = {"backend": "jax", "floatx": "float16", "image_data_format": "channels_first"}
    (tmp_path / "keras.json").write_text(json.dumps(settings))
    keras = {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "torch"}
    compiled = backend == "tensorflow"
    done = run(
        wheel, tmp_path, other, f"train ppo CartPole-v1 --steps 600 --compile {compiled}", **keras
    )
    assert done.returncode == 0, done.stderr
    summary, *progress = done.stderr.splitlines()
    assert summary.startswith("ppo on CartPole-v1, with the preset")
    assert all(line.startswith(f"ppo CartPole-v1 [{backend}]") for line in progress)
    assert done.stdout.startswith("Saved 600 steps")

    missing = other.split()[0]
    refused = run(wheel, tmp_path, other, f"train ppo CartPole-v1 --backend {missing}")
    assert refused.returncode == 2 and f"pip install 'parity-zoo[{missing}]'" in refused.stderr


@pytest.mark.parametrize("words", ["--help", "train td3 --help", "list", "lesson"])
def test_help_needs_no_framework(wheel, tmp_path, words):
    done = run(wheel, tmp_path, "torch tensorflow keras", words)
    assert done.returncode == 0 and done.stdout and not done.stderr


def test_another_package_named_backends_is_named(wheel, tmp_path):
    (tmp_path / "backends.py").touch()
    done = run(wheel, tmp_path, "", "train ppo CartPole-v1")
    assert done.returncode == 2 and "Another package named 'backends'" in done.stderr
