"""The check's pages run as written: files are made and mended, and commands print what is shown."""

import re
import shlex
from pathlib import Path

import pytest

from zoo.check import process
from zoo.check.port_side import host
from zoo.cli import main

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.S | re.M)


@pytest.fixture
def in_this_process(monkeypatch, tmp_path):
    """A new process would import its framework again for each command."""

    def observe(port, algorithm, seed, *_):
        return host.observe(host.load(*process.locate(port, algorithm)), algorithm, seed, str)

    monkeypatch.setattr(process, "observe", observe)
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # a file is edited within the second
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", ["check.md", "porting.md"])
def test_a_page_shows_what_happens(page, in_this_process, capsys):
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    assert sum(language == "console" for language, _, _ in blocks) >= 2
    for language, title, text in blocks:
        if title:
            (file := Path(title)).write_text(text)
        elif language == "diff":
            for old, new in re.findall(r"^-(.*\n)((?:\+.*\n)+)", text, re.M):
                assert old in file.read_text()
                file.write_text(file.read_text().replace(old, re.sub(r"(?m)^\+", "", new)))
        elif language == "console":
            command, *shown = text.splitlines()
            status = main(shlex.split(command)[2:])
            assert capsys.readouterr().out.startswith("\n".join(shown))
            assert status == ("no departure" not in text and "allowed" not in text)
