"""The history, and the files that show it while other programs meddle with them."""

import json
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event

import zoo
from tests.runs.common import small
from zoo.storage import logs
from zoo.storage.history import History, Table
from zoo.system import files
from zoo.training import learning

RESAVES = {
    "no final newline": lambda text: text.rstrip(),
    "Excel": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "semicolons, so the same size": lambda text: text.replace(b",", b";"),
    "truncated": lambda text: b"",
}


def test_rows_are_views_that_never_change():
    table, handed_out = Table(["a", "b"]), []
    for n in range(1000):
        table.append(n, -n)
        handed_out.append(table.rows())
    assert len({id(rows.base) for rows in handed_out}) < 12  # copied only when the store doubles
    assert all(rows[:, 0].tolist() == list(range(n + 1)) for n, rows in enumerate(handed_out))
    with pytest.raises(ValueError, match="read-only"):
        table.rows()[0] = 5


def grow(history, step):
    history.episodes.append(step, 1.5, 7)
    history.add_progress(step)


def event_times(folder):
    (path,) = folder.glob("*tfevents*")
    events = map(Event.FromString, RawEventFileLoader(str(path)).Load())
    return {event.step: event.wall_time for event in events if event.step}


@pytest.mark.parametrize("resave", RESAVES)
def test_a_file_that_was_saved_again_is_made_whole(tmp_path, resave):
    history = History()
    kept = logs.Logs(tmp_path, history)
    kept.put("options.json", b"[1,2]\n")
    grow(history, 1)
    kept.flush()
    time.sleep(0.02)  # a file's time may be as coarse as the kernel's tick
    for path in tmp_path.iterdir():
        path.write_bytes(RESAVES[resave](path.read_bytes()))
    grow(history, 2)
    kept.flush()
    assert (tmp_path / "episodes.csv").read_bytes() == b"step,return,length\n1,1.5,7\n2,1.5,7\n"
    assert (tmp_path / "options.json").read_bytes() == b"[1,2]\n"
    assert list(event_times(tmp_path)) == [1, 2]


def test_locked_files_stop_nothing_and_catch_up(tmp_path, monkeypatch):
    """As Windows locks a file that a spreadsheet has open."""
    locked = {"episodes.csv", "curve.png", "options.json"}

    def unless_locked(write):
        def attempt(path, *rest, **keywords):
            if path.name in locked:
                raise PermissionError(13, "Permission denied")
            write(path, *rest, **keywords)

        return attempt

    def unlock(agent):
        if agent.steps == 200:
            assert not (tmp_path / "episodes.csv").exists()
            locked.clear()
        elif agent.steps == 210:
            rows = np.loadtxt(tmp_path / "episodes.csv", delimiter=",", skiprows=1)
            np.testing.assert_array_equal(rows, agent.episodes)
            assert json.loads((tmp_path / "options.json").read_text())["algorithm"] == "vpg"
            return False

    for name in ("append", "replace"):
        monkeypatch.setattr(files, name, unless_locked(getattr(files, name)))
    monkeypatch.setattr(learning, "SECONDS_BETWEEN_REPORTS", 0.0)
    monkeypatch.setattr(logs, "RETRY_SHARE", 1.0)
    agent = small("vpg", out=tmp_path)
    with pytest.warns(zoo.ZooWarning, match="Cannot update") as said:
        agent.learn(100).learn(callback=unlock)
    assert sum("Cannot update" in str(x.message) for x in said) == 3
    assert agent.steps == 210 and (tmp_path / "curve.png").exists()


def test_events_keep_their_times_across_a_resume(tmp_path, monkeypatch):
    first, resumed = History(), History()
    for step in (1, 2):
        monkeypatch.setattr(time, "time", lambda step=step: 1000.0 * step)
        grow(first, step)
    monkeypatch.setattr(time, "time", lambda: 9000.0)
    resumed.restore(first.state())
    grow(resumed, 3)
    logs.Logs(tmp_path, resumed).flush()
    assert event_times(tmp_path) == {1: 1000, 2: 2000, 3: 9000}
