"""Run every lesson, and keep what each prints in outputs.json for the docs."""

import io
import json
import runpy
from contextlib import redirect_stdout
from pathlib import Path

FOLDER = Path(__file__).parent
LESSONS = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem not in ("both", "record"))


def output(lesson: str) -> list[str]:
    with redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(FOLDER / f"{lesson}.py"))
    return printed.getvalue().splitlines()


if __name__ == "__main__":
    outputs = {lesson: output(lesson) for lesson in LESSONS}
    (FOLDER / "outputs.json").write_text(json.dumps(outputs, indent=1) + "\n")
