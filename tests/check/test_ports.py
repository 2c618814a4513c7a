"""The shipped adapters and the examples, as they are and with faults edited into their source."""

import csv
import sys
from pathlib import Path

import pytest

import zoo
from benchmarks.check import planting
from benchmarks.check.faults import KNOWN, UNKNOWN
from tests.check.ours import check
from zoo.check import process
from zoo.check.catalogue import CATALOGUE
from zoo.check.port_side import host

PUBLISHED = list(
    csv.DictReader((Path(__file__).parents[2] / "benchmarks/results/libraries.csv").open())
)
EXAMPLES = sorted(planting.EXAMPLES.glob("*.py"))


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.mark.parametrize("row", PUBLISHED, ids=lambda row: f"{row['library']}-{row['algorithm']}")
def test_a_library_differs_as_published(row):
    if row["library"] != "sb3":
        pytest.importorskip(row["library"])
    report = check(row["algorithm"], host.load(*process.locate(row["library"], row["algorithm"])))
    assert report.names == row["departures"].split() and not report.unexplained


def test_stable_baselines3s_ppo_is_ours_from_a_process_of_its_own():
    report = zoo.check_port("ppo", "sb3")
    assert report.same and not report.not_ruled_out


@pytest.fixture
def eager():
    """Tracing every trial's graphs would take most of a minute."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_an_example_is_its_algorithm_and_its_training_loop_runs(file, eager):
    report = check(file.stem.partition("_")[0], host.load(str(file), "Adapter"))
    assert set(report.names) == planting.INHERENT.get(file.stem, set()) and not report.unexplained
    if "torch" in file.stem:  # the Keras files have the same loops
        assert host.load(str(file), "train")(steps=1010)


@pytest.mark.parametrize(
    ("port", "faults"),
    [
        ("ppo_torch", ["truncation_is_terminal", "no_bessel_correction", "gae_lambda"]),
        ("td3_torch", ["first_critic_target", "tau", "weight_decay"]),
        ("td3_sb3", ["truncation_is_terminal", "counter_from_zero"]),
    ],
)
def test_faults_in_the_source_are_named_together(port, faults):
    report = planting.check_here(port, faults, seed=0)
    assert set(report.names) == set(faults) and not report.unexplained


def test_beside_an_unknown_fault_only_what_is_certain_is_named():
    report = planting.check_here("td3_torch", ["a penalty on actions", "first_critic_target"], 0)
    assert report.names == ["first_critic_target"] and report.unexplained
    assert (report.first.network, report.first.stage) == ("actor", "update 2")
    assert "critic1" in report.matching


def test_each_of_the_benchmarks_faults_can_be_planted():
    for faults, in_catalogue in ((KNOWN, True), (UNKNOWN, False)):
        for port, edits in faults.items():
            for name in edits:
                assert planting.edited(port, [name]) and (name in CATALOGUE) == in_catalogue, name


def test_the_optional_methods_agree_with_a_faithful_port():
    import torch

    class Probed(host.load(str(planting.EXAMPLES / "ppo_torch.py"), "Adapter")):
        def outputs(self, batch):
            return {x: self.networks[x](torch.as_tensor(batch.obs)) for x in ("actor", "critic")}

        def advantages(self, batch):
            names = "obs", "reward", "next_obs", "terminated", "truncated"
            return self.agent.estimate(*(torch.as_tensor(batch[x]) for x in names))[0]

    report = check("ppo", Probed, actions="continuous")
    assert report.same and "discrete actions, which the adapter does not take" in report.untried


def test_the_report_gives_the_range_of_ratios_that_the_port_met(monkeypatch):
    import torch

    ratios, clamp = [], torch.Tensor.clamp
    monkeypatch.setattr(torch.Tensor, "clamp", lambda x, *a: ratios.append(x) or clamp(x, *a))
    report = check("ppo", host.load(str(planting.EXAMPLES / "ppo_torch.py"), "Adapter"))
    met = torch.cat([x.detach().ravel() for x in ratios])
    ends = [float(y) for x in report.untried if "ratios" in x for y in x.split()[-3::2]]
    assert [min(ends), max(ends)] == pytest.approx([met.min().item(), met.max().item()], rel=0.01)
    assert any(x.startswith("value targets outside the range -") for x in report.untried)


def test_a_huber_loss_does_not_hide_clipped_targets(monkeypatch):
    monkeypatch.setattr("zoo.check.search.PATIENCE", 3000)
    report = planting.check_here("dqn_sb3", ["targets clipped"], seed=3070)
    assert report.unexplained and set(report.names) <= planting.INHERENT["dqn_sb3"]
