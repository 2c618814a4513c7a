import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """These networks are tiny, and a second thread would only wait for a core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
