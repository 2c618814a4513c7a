"""Each lesson shows a real gap, closes it, and prints what the docs say that it does."""

import json
from pathlib import Path

import pytest

from backends.lessons import record
from zoo.algorithms import registry
from zoo.cli import main
from zoo.teaching import lessons

SHOWN = json.loads(record.OUTPUTS.read_text())
ROUNDING = 2e-6  # of float32, which varies with the processor


def gaps(lines):
    return {label: float(gap) for label, gap in (line.split(": gap ") for line in lines)}


@pytest.mark.parametrize("lesson", lessons.names())
def test_the_fix_closes_the_gap(lesson):
    found = gaps(record.output(lesson))
    assert found == pytest.approx(gaps(SHOWN[lesson]), rel=0.1, abs=ROUNDING, nan_ok=True)
    assert {"naive", "fixed"} <= {label.partition(",")[0] for label in found}
    for label, gap in found.items():
        if label.startswith("naive"):
            naive = gap
            assert gap != 0
        elif label.startswith("fixed"):
            assert gap == 0 or gap < naive / 100


def test_the_docs_show_every_lesson():
    pages = "".join(
        path.read_text() for path in (Path(__file__).parents[2] / "docs/lessons").iterdir()
    )
    assert all(f"<!-- zoo: lesson {lesson} -->" in pages for lesson in lessons.names())


def test_the_command_lists_shows_and_runs_lessons(capsys):
    assert main(["lesson"]) == 0
    listed = capsys.readouterr().out.split()
    assert set(SHOWN) <= set(listed) and "record" not in listed
    assert main(["lesson", "Python-Floats"]) == 0
    printed = capsys.readouterr().out
    assert "tf.cast(0.99" in printed and "fixed, tf.constant: gap" in printed


def test_an_unknown_lesson_gets_the_nearest(capsys):
    assert main(["lesson", "../lessons/gelu"]) == main(["lesson", "gellu"]) == 2
    assert "Did you mean 'gelu'?" in capsys.readouterr().err


def test_a_missing_framework_is_named(capsys, monkeypatch):
    monkeypatch.setattr(registry, "installed", lambda backend: backend == "torch")
    assert main(["lesson", "gelu"]) == 2
    assert "needs TensorFlow. Run: pip install 'parity-zoo[all]'" in capsys.readouterr().err
