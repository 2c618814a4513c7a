"""`zoo check` and `zoo.check_port` on ports in their own processes, good and broken."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import zoo
from tests.check import adapters
from tests.check.ours import check
from zoo.cli import main

FILE = adapters.__file__


def run(capsys, *words):
    status = main(["check", *words])
    return status, *capsys.readouterr()


def test_a_faithful_port_passes_and_what_it_prints_stays_out(capsys):
    status, out, _ = run(capsys, "dqn", f"{FILE}:Chatty", "--json")
    report = json.loads(out)
    assert (status, report["same"], report["departures"], report["unexplained"]) == (0, True, [], 0)
    assert "clip_per_tensor" in report["not_ruled_out"]
    assert "never reads setup.max_grad_norm" in report["untried"][0]


def test_a_departure_is_named_and_fails_unless_it_is_allowed(capsys):
    status, out, _ = run(capsys, "dqn", f"{FILE}:Huber", "--json")
    [departure] = json.loads(out)["departures"]
    assert status == 1 and departure["name"] == "huber_loss" and "Huber" in departure["explanation"]
    report = zoo.check_port("dqn", adapters.Huber, allow=["huber_loss"])
    assert report and not report.same and "huber_loss (choice, allowed)" in str(report)


def test_what_the_catalogue_lacks_is_unexplained_and_placed(monkeypatch):
    monkeypatch.setattr("zoo.check.search.PATIENCE", 5000)
    report = check("dqn", adapters.Probed)
    assert not report and not report.departures and report.unexplained > 0.01
    assert (report.first.stage, report.first.network) == ("gradients", "q")  # outputs matched
    assert "It first shows in 'q'" in " ".join(str(report).split())
    assert repr(report) == f"<dqn: UNEXPLAINED: a gap of {report.gap:.2g}, first in 'q'>"


def test_a_departure_within_the_tolerance_is_named_or_ruled_out():
    report = check("dqn", adapters.AMSGrad)
    assert report.names == ["amsgrad"] and not report.unexplained
    clean = check("dqn", adapters.Plain)
    assert clean.same and "amsgrad" not in clean.not_ruled_out


def test_the_headline_admits_what_is_not_ruled_out():
    report = check("dqn", adapters.Plain)
    assert str(report).splitlines()[0].endswith(f"could not rule out {len(report.not_ruled_out)}.")
    assert str(replace(report, not_ruled_out=[])).startswith("This is Double DQN")


def test_strict_fails_an_adapter_that_leaves_trials_out(capsys):
    status, out, _ = run(capsys, "dqn", f"{FILE}:Plain", "--strict")
    assert status == 1 and "fails, as the adapter never reads max_grad_norm, weight." in out
    report = zoo.check_port("dqn", adapters.Plain, strict=True)
    assert not report and repr(report) == "<dqn: NEVER READ: max_grad_norm, weight>"
    lacking = ["no_gradient_clipping", "no_importance_weights"]
    assert zoo.check_port("dqn", adapters.Thorough, strict=True, allow=lacking)


def test_the_setup_as_a_dict_counts_as_read():
    report = check("dqn", adapters.CopiesSetup)
    assert report.names == ["no_gradient_clipping"] and report.unread == ["weight"]


def test_a_failed_assertion_shows_what_was_not_allowed():
    report = replace(check("dqn", adapters.Thorough), allowed=("no_gradient_clipping",))
    shown = "<dqn: NOT ALLOWED: no_importance_weights; allowed: no_gradient_clipping>"
    assert not report and repr(report) == shown


def test_the_port_needs_neither_this_package_nor_a_framework(tmp_path, monkeypatch):
    for name in ("zoo", "backends", "torch", "tensorflow", "gymnasium", "scipy", "pydantic"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert zoo.check_port("dqn", f"{FILE}:Plain", python=sys.executable).same


@pytest.mark.parametrize(
    ("adapter", "message"),
    [
        ("Raises", "raised an exception while in update 1 .*adapters.py.*ValueError: no such luck"),
        ("Exits", "SystemExit"),
        ("Dies", "died with status 0 while in update 1"),
        ("Idle", "never changed"),
        ("Transposed", r"wrong shapes for 'q': \[\(4, 5\).* asks for \[\(5, 4\)"),
        ("Forgetful", "get_weights has no 'target_q'"),
        ("Silent", "must be a dict of q, target_q"),
        ("Deaf", "did not come back as they were set"),
        ("Diverges", "NaN or infinite after update 1"),
        ("Random", "random numbers of its own"),
        ("Misspells", "has no 'done'. It has .*terminated"),
        ("NoLayout", "`layout` must be"),
        ("BadFixed", "cannot have hidden=64"),
        ("BadProbe", "outputs has the wrong shape"),
        ("Absent", "has no 'Absent'.*Plain"),
    ],
)
def test_a_broken_adapter_is_told_what_is_wrong(adapter, message):
    with pytest.raises(zoo.WorkerError, match=f"(?s){message}"):
        zoo.check_port("dqn", f"{FILE}:{adapter}")


def test_an_adapter_that_hangs_is_stopped_and_told_where(capsys):
    status, _, error = run(capsys, "dqn", f"{FILE}:Hangs", "--timeout", "2")
    assert status == 2 and "hung while in update 1" in error and "adapters.py" in error


def test_a_file_that_starts_a_check_on_import_does_not_start_them_for_ever(tmp_path):
    file = tmp_path / "script.py"
    file.write_text("import zoo\nzoo.check_port('dqn', __file__ + ':Port')")
    with pytest.raises(zoo.WorkerError, match="starts a check when it is imported"):
        zoo.check_port("dqn", f"{file}:Port")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("pop sb3", "Did you mean 'ppo'"),
        ("naf sb3", "sb3 has no naf"),
        ("ppo tianshu", "Did you mean 'tianshou'"),
        ("ppo nowhere.py:Port", "There is no file nowhere.py"),
        ("ppo sb3 --allow huber", "Did you mean 'huber_loss'"),
        ("ppo sb3 --python nowhere", "Cannot run nowhere"),
        ("ppo sb3 --timeout nan", "positive number"),
        ("ppo sb3 --seed -1", "whole number"),
    ],
)
def test_bad_words_are_refused(capsys, words, message):
    status, _, error = run(capsys, *words.split())
    assert status == 2 and message in error


def test_a_class_inside_a_function_is_refused():
    class Local(adapters.Plain):
        pass

    with pytest.raises(zoo.OptionError, match="top level"):
        zoo.check_port("dqn", Local)


def test_a_class_in_a_test_file_is_one_line_to_check(tmp_path, monkeypatch):
    (tmp_path / "my_tests.py").write_text(Path(FILE).read_text())
    monkeypatch.syspath_prepend(tmp_path)
    assert zoo.check_port("dqn", __import__("my_tests").Plain)


def test_the_port_imports_what_the_caller_would(tmp_path, monkeypatch):
    (tmp_path / "stable_baselines3.py").write_text("raise ValueError('the local checkout')")
    (tmp_path / "elsewhere").mkdir()
    (file := tmp_path / "elsewhere" / "port.py").write_text("import stable_baselines3")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(zoo.WorkerError, match="the local checkout"):
        zoo.check_port("dqn", f"{file}:Port")
