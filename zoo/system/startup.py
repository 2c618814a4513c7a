"""Keeps Python's garbage collector away from all that a training command imports.

A framework is hundreds of thousands of objects that live as long as the process. Searching them for
cycles, during the import and again at exit, would take a quarter of a short run.
"""

import gc

_starting = False


def begin() -> None:
    """Pause collection. Only for a process that we own: objects alive at `end` are frozen."""
    global _starting
    _starting = True
    gc.disable()


def end() -> None:
    global _starting
    if _starting:
        _starting = False
        gc.freeze()
        gc.enable()
