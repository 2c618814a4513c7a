import ast
import inspect
import re

import pytest

from zoo.algorithms import registry
from zoo.cli import main
from zoo.teaching import listing, topics


def explained(capsys, *words):
    assert main(["explain", *words]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", topics.notes())
def test_every_note_names_code_that_exists(name, capsys):
    for section in topics.notes()[name]["sections"]:
        found = [topics.defined_in(section["file"], x) for x in registry.BACKENDS]
        assert all(any(shown in own for own in found) for shown in section["shown"])
    assert topics.topic(name).equation.splitlines()[0] in explained(capsys, name, "--width", "200")


def test_it_shows_the_code_that_runs():
    from backends.torch.naf import advantage

    assert topics.topic("NAF").sections[0].code["torch"] == inspect.getsource(advantage).strip()


def test_only_the_lines_that_differ_are_marked(capsys):
    wide, narrow = (explained(capsys, "vpg", "--width", width) for width in ("200", "80"))
    assert re.search("PyTorch +TensorFlow", wide)
    assert re.search(r"^P +policy_loss = -\(log.* T +policy_loss = -tf", wide, re.M)
    assert re.search(r"^ +(batch = returns.samples\(rollout\)) +\1", wide, re.M)
    assert re.search(r"^P +policy_loss = -\(log.*\nT +policy_loss = -tf", narrow, re.M)
    assert re.findall(r"^(.) +batch = returns.samples", narrow, re.M) == [" "]


@pytest.mark.parametrize("name", registry.ALGORITHMS)
def test_an_algorithm_fits_80_columns_and_shows_the_frameworks_own_calls(name, capsys):
    text = explained(capsys, name, "--width", "80")
    assert max(map(len, text.splitlines())) <= 80
    for call in ("torch.autograd.grad(", "loss.backward()", "optimizer.step()", "self.w -= "):
        assert call in text
    assert "tf.GradientTape()" in text and "tape.gradient(" in text


@pytest.mark.parametrize("width", [12, 40, 78])
def test_folding_loses_nothing(width):
    for line in listing.highlighted(registry.source("tensorflow", "ppo")):
        pieces = [piece.plain for piece in listing.folded(line, width)]
        assert max(map(len, pieces)) <= width
        assert re.sub(r"[\s#\\]", "", "".join(pieces)) == re.sub(r"[\s#]", "", line.plain)


def test_a_folded_statement_is_still_one_statement():
    (line,) = listing.highlighted(
        'value = batch["value"] + tf.clip_by_value(change, -bound, bound)'
    )
    pieces = [piece.plain for piece in listing.folded(line, 50)]
    assert len(pieces) == 2 and ast.dump(ast.parse("\n".join(pieces))) == ast.dump(
        ast.parse(line.plain)
    )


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


def test_other_names_lead_to_their_topics(capsys):
    assert "def cell(" in explained(capsys, "LSTM")
    assert "compute_reward" in explained(capsys, "her")
