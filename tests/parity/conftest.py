import pytest

from tests.parity.planting import Plantable
from zoo.parity.pair import Pair


@pytest.fixture(scope="session")
def pair():
    """Both backends' processes. They keep their learners, so its tests share an xdist_group."""
    with Pair(Plantable) as both:
        yield both
