"""What a parity report may claim."""

from matplotlib.figure import Figure

from zoo.cli import main
from zoo.parity.report import UNITS, Report
from zoo.parity.results import Result


def result(check, algorithm="ppo", limit=1e-9, count=5, dtype="float64", **rest):
    return Result(check, "", dtype, limit, algorithm, "Task", count=count, **rest)


def test_a_report_that_judged_nothing_is_no_pass(monkeypatch, capsys):
    for results in ([], [result("free", limit=None)], [result("shadow", count=0)]):
        report = Report(results)
        assert not report and not report.to_json()["passed"] and not report.failures
        monkeypatch.setattr("zoo.cli.parity.check_parity", lambda *_, r=report, **__: r)
        assert main(["parity"]) == 2
        said = capsys.readouterr().out
        assert "NOTHING WAS JUDGED" in said and "agree" not in said.lower() and " ok" not in said


def test_it_says_what_it_left_out():
    every = [result(check) for check in UNITS]
    assert str(Report(every)).endswith("\n\nThe backends agree.")
    assert "Not judged for ppo: shadow, free.\n" in str(Report(every[:2]))
    said = str(Report([*every, result("free", "td3", limit=None)]))
    assert said.endswith("Only some algorithms were judged. The backends agree on ppo.")


def test_no_curve_of_a_pass_lies_above_a_limit_line(monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path: figures.append(figure))
    single = result("shadow", limit=None, dtype="float32", curve=[(1, 1e-6), (2, 1e-5)])
    Report([result("shadow", curve=[(1, 1e-15), (2, 1e-14)]), single]).plot("gaps.png")
    heights = [[max(line.get_ydata()) for line in axes.lines] for axes in figures[0].axes]
    assert heights == [[1e-14, 1e-9], [1e-5]]
