"""The site builds strictly, and the examples in the docs run."""

import re
import runpy
import shlex
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

import zoo
from docs.site import generate
from zoo.cli import main
from zoo.experiments import scores, tuning
from zoo.parity import api

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(python|sh|toml|yaml)(?: title="(.*?)")?\n(.*?)^```', re.S | re.M)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_ELSEWHERE = ("adding-an-algorithm.md", "tutorial.md")
SHARE_THE_PAIR = ("README.md", "parity.md")  # their checks use the backends' running processes
STEPS = 32
ROLLOUT = "n_envs=1, n_steps=8, batch_size=8"
TINY_RUN = f"--steps {STEPS} --n-envs 1 --n-steps 8 --batch-size 8"
SMALLER = {  # flags that follow a command's own, and so override them
    "sweep": f"{TINY_RUN} --seeds 2 --episodes 1 --backends torch",
    "tune": f"{TINY_RUN} --trials 1 --seeds 1 --final-seeds 2",
    "parity": "--dtype float64 --checks update",
}


def examples(page):
    """Generated text quotes the source, which is not an example to run."""
    return BLOCK.findall(generate.GENERATED.sub("", page.read_text()))


@pytest.fixture
def brief(monkeypatch, tmp_path):
    learn = zoo.Agent.learn

    def briefly(agent, steps=None, *rest, **keywords):
        return learn(agent, min(steps or STEPS, STEPS), *rest, **keywords)

    monkeypatch.setattr(zoo.Agent, "learn", briefly)
    monkeypatch.setattr("zoo.storage.directory.curve_png", lambda title, episodes: b"")
    monkeypatch.setenv("CXX", "no-such-one")  # compiling would take longer than these runs
    monkeypatch.setattr(scores, "EPISODES", 1)
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def case(page):
    marks = [pytest.mark.xdist_group("parity")] if page.name in SHARE_THE_PAIR else []
    return pytest.param(page, marks=marks, id=page.name)


@pytest.mark.parametrize(
    "page", [case(page) for page in PAGES if examples(page) and page.name not in RUN_ELSEWHERE]
)
def test_the_examples_of_a_page_run_in_order(page, brief, monkeypatch, request):
    if page.name in SHARE_THE_PAIR:
        pair = request.getfixturevalue("pair")
        monkeypatch.setattr(api, "Pair", lambda backends: nullcontext(pair))
    if page.name != "notebooks.md":  # whose point is that a class reaches other processes
        request.getfixturevalue("in_process")
    names = {}
    for language, file, text in examples(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text.replace("total_steps=4_000", f"total_steps={STEPS}, {ROLLOUT}"), names)
        for words in (
            shlex.split(line, comments=True) for line in text.splitlines() if language == "sh"
        ):
            if words[:1] == ["zoo"]:
                assert main(words[1:] + SMALLER.get(words[1], "").split()) == 0, words


@pytest.mark.parametrize("columns", ["40", "200"])
def test_the_generated_text_is_current(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    stale = [page.name for page in generate.outdated()]
    assert not stale, "Run `make pages`, and commit what it changes."


def test_generated_text_is_replaced_and_the_prose_is_kept():
    page = "Before.\n\n<!-- zoo: lesson gelu -->\n\nBetween.\n\n<!-- zoo: options td3 -->\nAfter.\n"
    whole = generate.filled(page)
    assert "erf" in whole and "policy_delay" in whole
    assert generate.filled(whole.replace("policy_delay", "edited")) == whole
    assert generate.GENERATED.sub("", whole).split() == ["Before.", "Between.", "After."]


def test_the_site_builds_with_its_equations_and_code(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "algorithms/td3.html").read_text()
    assert "<math" in page and "GradientTape" in page and "policy_delay" in page
    assert 'class="hll"' in page and "```" not in page  # the lines that differ are highlighted
    for path in tmp_path.rglob("*.html"):
        assert not re.search(
            r'(src=|<link[^>]*href=)"(https?:)?//|<!-- zoo:|\$\$|@@', path.read_text()
        )


def test_the_mlflow_callback_logs_each_row_once(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    import mlflow

    agent = runpy.run_path(ROOT / "examples/log_to_mlflow.py")["train"](2100)
    logged = mlflow.MlflowClient().get_metric_history(mlflow.last_active_run().info.run_id, "kl")
    assert [x.step for x in logged] == [1000, 2000, 2104] and logged[-1].value == agent.metrics[
        "kl"
    ]
