"""Plants a fault by editing a temporary copy of a backend, inside that backend's own process."""

import shutil
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import cache_from_source
from pathlib import Path

from zoo.parity.worker import BackendRunner

BACKENDS = Path(__file__).parents[2] / "backends"


class Plantable(BackendRunner):
    def _swap(self, modules):
        """Put these in place of the imported backend's modules, and return those."""
        names = [name for name in sys.modules if name.partition(".")[0] == "backends"]
        removed = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return removed

    def plant(self, root):
        self.healthy = self._swap({}), self.learners
        self.learners = {}
        sys.path.insert(0, root)

    def uproot(self):
        modules, self.learners = self.healthy
        self._swap(modules)
        del sys.path[0]


def copy_with(fault, root):
    """Write a `backends` package with the fault under `root`."""
    # The bytecode comes too, except for files that another process is still writing.
    shutil.copytree(BACKENDS, Path(root, "backends"), ignore=shutil.ignore_patterns("*.pyc.*"))
    path = Path(root, "backends", fault.backend, f"{fault.file}.py")
    source = path.read_text()
    assert source.count(fault.old) == 1, f"{fault.name}: {fault.old!r} must be in {path.name} once"
    path.write_text(source.replace(fault.old, fault.new))
    Path(cache_from_source(path)).unlink(missing_ok=True)


@contextmanager
def planted(pair, fault):
    with tempfile.TemporaryDirectory() as root:
        copy_with(fault, root)
        pair.remotes[fault.backend].call("plant", root)
        try:
            yield
        finally:
            pair.remotes[fault.backend].call("uproot")
