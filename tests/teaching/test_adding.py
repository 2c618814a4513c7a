"""docs/adding-an-algorithm.md, followed to the letter in a scratch copy."""

import shutil
import subprocess
import sys

from tests.teaching.test_docs import BLOCK, ROOT

RUN = """
import shlex, sys, zoo.cli
for line in sys.stdin:
    assert zoo.cli.main(shlex.split(line)[1:]) == 0, line
"""


def test_ddpg_needs_four_files_and_a_line(tmp_path):
    for package in ("zoo", "backends"):
        shutil.copytree(ROOT / package, tmp_path / package)
    *files, (_, _, commands) = BLOCK.findall((ROOT / "docs/adding-an-algorithm.md").read_text())
    for _, name, text in files:
        (tmp_path / name).write_text(text)
    registry = tmp_path / "zoo/algorithms/registry.py"
    registry.write_text(registry.read_text().replace('"BDQ",', '"BDQ", "ddpg": "DDPG",'))
    done = subprocess.run(
        [sys.executable, "-c", RUN], input=commands, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(files) == 4 and (tmp_path / "ddpg.onnx").exists()
    for line in ("The backends agree.", "Saved 1,040 steps", "1 finished", "GradientTape"):
        assert line in done.stdout
