"""What may import what. With a shared layer of tensor operations, parity would prove nothing."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OUTSIDE = "zoo.specs|gymnasium|cpprb"


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("zoo", "torch|tensorflow|keras|backends"),
        ("backends/torch", f"{OUTSIDE}|tensorflow|keras|backends.tensorflow"),
        ("backends/tensorflow", f"{OUTSIDE}|torch|backends.torch"),
    ],
)
def test_each_part_keeps_to_itself(folder, forbidden):
    sources = list((ROOT / folder).rglob("*.py"))
    pattern = re.compile(rf"^ *(from|import) ({forbidden})\b", re.M)
    assert sources and not [path for path in sources if pattern.search(path.read_text())]
