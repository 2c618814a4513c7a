import inspect
import re

import pytest

from zoo.algorithms import registry
from zoo.cli import main
from zoo.teaching import topics


def explained(capsys, *words):
    assert main(["explain", *words]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", topics.notes())
def test_every_note_names_code_that_exists(name, capsys):
    for section in topics.notes()[name]["sections"]:
        found = [topics.definitions(registry.source(x, section["file"])) for x in registry.BACKENDS]
        assert all(any(shown in own for own in found) for shown in section["shown"])
    assert topics.topic(name).equation.splitlines()[0] in explained(capsys, name, "--width", "200")


def test_it_shows_the_code_that_runs():
    from backends.torch.naf import advantage

    assert topics.topic("NAF").sections[0].code["torch"] == inspect.getsource(advantage).strip()


def test_columns_stand_side_by_side_or_stack(capsys):
    wide, narrow = (explained(capsys, "gae", "--width", width) for width in ("180", "60"))
    assert re.search(r"def gae\( +def gae\(", wide) and re.search("PyTorch +TensorFlow", wide)
    assert narrow.count("\ndef gae(") == 2 and max(map(len, narrow.splitlines())) <= 60


def test_an_algorithm_with_no_notes_is_shown_whole(monkeypatch):
    monkeypatch.setattr(topics, "notes", dict)
    titles = [section.title for section in topics.topic("bdq").sections]
    assert titles == ["Branching", "BDQ"]


def test_an_unknown_topic_gets_the_nearest(capsys):
    assert main(["explain", "batchnorm"]) == 2
    assert "Did you mean 'batch-norm'?" in capsys.readouterr().err


@pytest.mark.parametrize(
    "file", [*registry.ALGORITHMS, "distributions", "losses", "optim", "renorm", "returns"]
)
def test_the_backends_define_the_same_names_in_the_same_order(file):
    torch, tensorflow = (
        [name.replace(".forward", ".call") for name in topics.definitions(registry.source(x, file))]
        for x in registry.BACKENDS
    )
    assert torch == tensorflow
