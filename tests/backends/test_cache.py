"""The cache of compiled steps gives back what was built from the same parts, or builds again."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import zoo
from backends.common import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path))
    return cache.folder()


def never():
    pytest.fail("it was built again")


def test_of_several_writers_one_builds(folder):
    built = []

    def build():
        built.append(time.sleep(0.1))
        return b"code"

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cache.fetch("name", build), range(4))) == {b"code"}
    assert len(built) == 1 and cache.fetch("name", never) == b"code"
    assert not folder.stat().st_mode & 0o077


@pytest.mark.parametrize("damage", ["emptied", "cut", "changed", "another's", "writable by all"])
def test_a_damaged_entry_is_built_again(damage, folder):
    cache.fetch("name", lambda: b"old code"), cache.fetch("other", lambda: b"other code")
    path = folder / "name.step"
    whole, other = path.read_bytes(), (folder / "other.step").read_bytes()
    damaged = {"emptied": b"", "cut": whole[:-1], "changed": whole[:-1] + b"!", "another's": other}
    path.write_bytes(damaged.get(damage, whole))
    if damage == "writable by all":
        path.chmod(0o666)
    assert cache.fetch("name", lambda: b"new code") == cache.fetch("name", never) == b"new code"


def test_a_failed_build_leaves_no_entry(folder):
    with pytest.raises(ZeroDivisionError):
        cache.fetch("name", lambda: 1 / 0)
    assert not list(folder.glob("*.step"))


def test_the_entries_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    for age, name in enumerate("cba"):
        cache.fetch(name, lambda: bytes(1000))
        os.utime(folder / f"{name}.step", (0, 1000 - age))
    (folder / "notes.txt").write_bytes(bytes(5000))
    cache.fetch("a", never), cache.fetch("d", lambda: bytes(1000))
    assert {x.stem for x in folder.glob("*.step")} == {*"acd"} and (folder / "notes.txt").exists()


def test_a_folder_that_is_shared_or_cannot_be_made_is_not_used(folder, monkeypatch):
    cache.fetch("name", lambda: b"old code")
    folder.chmod(0o777)
    with pytest.warns(zoo.ZooWarning, match="other users can write.*ZOO_CACHE_DIR"):
        assert cache.fetch("name", lambda: b"new code") == b"new code"
    monkeypatch.setenv("ZOO_CACHE_DIR", str(folder / "name.step"))
    with pytest.warns(zoo.ZooWarning, match="cannot be kept"):
        assert cache.fetch("name", lambda: b"new code") == b"new code"


def test_pytorchs_key_follows_all_that_a_step_computes_and_no_values(monkeypatch):
    import torch

    from backends.torch.engine import native
    from backends.torch.engine.recording import record

    def key(factor=2.0, rows=3, dtype=torch.float32, function=torch.tanh, start=0):
        weight = torch.rand(8, dtype=dtype)[start : start + 4]
        step = record(lambda x: [function(x * weight) * factor], [torch.rand(rows, 4, dtype=dtype)])
        return native.key([step])

    keys = [key(), key(2.0 + 1e-15), key(rows=4), key(dtype=torch.float64), key(start=4)]
    keys.append(key(function=torch.relu))
    assert key() == keys[0]
    for change in [
        (torch, "get_num_threads", lambda: 99),
        (torch, "__version__", "9"),
        (native, "_version", lambda program: b"another compiler"),
        (cache, "processor", lambda: ["another processor"]),
    ]:
        monkeypatch.setattr(*change)
        keys.append(key())
    assert len(set(keys)) == len(keys)
