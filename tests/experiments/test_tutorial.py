"""Every block of the tutorial, in order, with fewer steps, seeds and trials."""

import csv
import re
import shlex
import shutil
import sys
from pathlib import Path

import zoo
from zoo.cli import main
from zoo.experiments import scores, tuning

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.S | re.M)
SHORTER = {
    r"\.learn\(10_000\)": ".learn(256)",
    r"\b(10|50|100)_?000\b": "1024",
    r"(seeds|trials)([= ])\d+": r"\1\g<2>1",
    "--final-seeds": "--n-steps 128 --n-epochs 1 --final-seeds",  # so that the one trial can run
    r"(episodes[= ]+)20": r"\g<1>2",
}


def test_the_tutorial_runs(tmp_path, in_process, monkeypatch, capsys):
    shutil.copy(ROOT / "examples/inventory.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(scores, "EPISODES", 2)
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 2)
    page, names = (ROOT / "docs/tutorial.md").read_text(), {}
    for pattern, shorter in SHORTER.items():
        page = re.sub(pattern, shorter, page)
    try:
        for language, file, text in BLOCK.findall(page):
            if file:
                Path(file).write_text(text)
            elif language == "python":
                exec(text, names)
            else:
                for line in text.splitlines():
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line
    finally:
        sys.modules.pop("inventory", None)

    printed = capsys.readouterr().out
    assert "profit: " in printed and "by profit" in printed and "from runs/shop" in printed
    assert "stock" in next(csv.reader(Path("runs/watched/logged.csv").read_text().splitlines()))
    assert zoo.load("runs/busy").origin.startswith("runs/shop, at step 1,024")
    for file in ("runs/steered/kept/step-1024", "runs/study/best.toml", "policy.tflite", "served"):
        assert Path(file).exists()
