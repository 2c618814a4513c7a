"""The checks can fail: each planted fault is caught, and the report points at it."""

import json
import math
import subprocess
import sys

import pytest

from tests.parity.faults import FAULTS, Fault
from tests.parity.planting import copy_with, planted
from zoo import WorkerError
from zoo.parity import api, failure, tasks
from zoo.parity.pair import Pair
from zoo.parity.report import Report

pytestmark = pytest.mark.xdist_group("parity")
BY_NAME = {fault.name: fault for fault in FAULTS}


def found(pair, fault, check, leader="torch", **options):
    with planted(pair, fault):
        task = tasks.short(fault.algorithm, **fault.options, **options)
        return Report(list(api.run(pair, task, [check], [leader], ["float64"])))


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_the_fault_is_caught(pair, fault):
    report = found(pair, fault, fault.check)
    assert not report and "DISAGREE" in str(report)
    healthy = "tensorflow" if fault.backend == "torch" else "torch"
    assert not any(result.where.startswith(healthy) for result in report.failures)


@pytest.mark.parametrize("leader", ["torch", "tensorflow"])
def test_a_shadow_run_names_the_first_update_and_quantity(pair, leader):
    report = found(pair, BY_NAME["Adam's step count stops at 100"], "shadow", leader)
    (result,) = report.failures
    assert result.where == "update 34, gradient step 101: trunk.hidden.0.weight"


def test_a_shadow_run_sees_a_call_that_is_not_its_steps(pair):
    report = found(pair, BY_NAME["Advantages never recomputed"], "shadow")
    assert [result.detail for result in report.failures] == ["torch, whole calls"]


def test_a_free_run_fails_on_a_small_fault(pair):
    fault = Fault("", "vpg", "free", "optim", "= 0.9, 0.999", "= 0.9, 0.99901")
    assert not found(pair, fault, "free")


def test_a_backend_that_draws_its_own_noise_is_not_excused_as_rounding(pair):
    noisy = 'batch["noise"].clamp(-limit, limit)'
    fault = Fault("", "td3", "shadow", "td3", noisy, f"{noisy} + 0.1 * torch.randn(8, 2)")
    (result, *_) = found(pair, fault, "shadow", "tensorflow").failures
    assert result.where.startswith("update 1, gradient step 1:") and not result.rounding


@pytest.mark.parametrize("check", ["shadow", "free"])
def test_a_loss_that_is_nan_in_one_backend_is_a_disagreement(pair, check):
    fault = Fault("", "vpg", check, "losses", "error = (", "error = float('nan') * (")
    (result,) = found(pair, fault, check).failures
    assert result.gap == math.inf
    json.dumps(result.to_json(), allow_nan=False)


@pytest.mark.parametrize("leader", ["torch", "tensorflow"])
def test_a_backend_that_raises_is_an_error(pair, leader):
    fault = Fault("", "vpg", "shadow", "losses", "error = (", "error = 1 / 0 * (")
    with pytest.raises(WorkerError, match="The torch backend raised ZeroDivisionError"):
        found(pair, fault, "shadow", leader)


def test_a_backend_that_dies_is_an_error(tmp_path, monkeypatch):
    dies = "error = __import__('os')._exit(9) * ("
    copy_with(Fault("", "vpg", "shadow", "losses", "error = (", dies), tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with Pair() as pair, pytest.raises(WorkerError, match="The torch backend died with status 9"):
        list(api.run(pair, tasks.short("vpg"), ["shadow"], ["torch"], ["float64"]))


def test_the_command_exits_1_and_its_replay_blames_the_faulty_backend(pair, tmp_path):
    fault = BY_NAME["frozen_target_statistics"]
    copy_with(fault, tmp_path)  # `python -m` looks in the working directory first
    words = "parity naf --checks shadow --backend tf --dtype float64 --json"
    done = subprocess.run(
        [sys.executable, "-m", "zoo", *words.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    (failed,) = [row for row in json.loads(done.stdout)["results"] if not row["passed"]]
    assert failed["where"] == "update 1, gradient step 1: target.encoder.norm.running_mean"
    saved = tmp_path / failed["replay"].removeprefix("zoo parity --replay ")
    assert sorted(path.suffix for path in saved.iterdir()) == [".json", ".safetensors"]

    about, algorithm, trial = failure.load(saved)

    def replayed():
        pair.open(about["algorithm"], algorithm)
        return Report(failure.replay(pair, trial, about["where"]))

    with planted(pair, fault):
        again, by_spec = replayed().failures
    assert again.where == failed["where"] and again.gap == pytest.approx(failed["gap"], rel=0.01)
    assert by_spec.where == "torch, saved batch: target.encoder.norm.running_mean"
    assert replayed().passed
