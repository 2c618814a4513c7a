"""Run every lesson, and save what each prints in outputs.json, which the docs show.

python -m backends.lessons.record
"""

import io
import json
from contextlib import redirect_stdout

from zoo.teaching import lessons

OUTPUTS = lessons.FOLDER / "outputs.json"


def output(name: str) -> list[str]:
    with redirect_stdout(io.StringIO()) as printed:
        lessons.run(name)
    return printed.getvalue().splitlines()


if __name__ == "__main__":
    outputs = {name: output(name) for name in lessons.names()}
    OUTPUTS.write_text(json.dumps(outputs, indent=1) + "\n")
