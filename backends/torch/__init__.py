"""The PyTorch backend."""

from backends.common.process import default_environment, no_garbage_collection

# An idle OpenMP thread spins for milliseconds by default, which starves runs that share its core.
with default_environment(GOMP_SPINCOUNT="1500", KMP_BLOCKTIME="0"), no_garbage_collection():
    import torch

    torch.get_num_threads()  # some OpenMP libraries read their settings only at first use
