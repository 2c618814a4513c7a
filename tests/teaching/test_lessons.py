"""Each lesson shows a real gap, closes it, and prints what the docs say that it does."""

import json
from pathlib import Path

import pytest

from lessons import record

SHOWN = json.loads((record.FOLDER / "outputs.json").read_text())
ROUNDING = 2e-6  # of float32, which varies with the processor


def gaps(lines):
    return {label: float(gap) for label, gap in (line.split(": gap ") for line in lines)}


@pytest.mark.parametrize("lesson", record.LESSONS)
def test_the_fix_closes_the_gap(lesson, monkeypatch):
    monkeypatch.syspath_prepend(record.FOLDER)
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
        path.read_text() for path in Path(record.FOLDER.parent, "docs/lessons").iterdir()
    )
    assert all(f"<!-- zoo: lesson {lesson} -->" in pages for lesson in record.LESSONS)
