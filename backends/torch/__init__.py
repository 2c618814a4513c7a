"""The PyTorch backend."""

import os

# An idle OpenMP thread spins for milliseconds by default, which starves runs that share its core.
os.environ.setdefault("GOMP_SPINCOUNT", "1500")
os.environ.setdefault("KMP_BLOCKTIME", "0")
