"""A run directory as bytes, for machines that share no disk."""

from contextlib import AbstractContextManager, nullcontext, suppress
from fnmatch import fnmatch
from pathlib import Path

from zoo.errors import RunError
from zoo.storage import checkpoint, kept
from zoo.storage.directory import OUR_FILES
from zoo.storage.logs import EVENTS
from zoo.system import files

Files = dict[str, bytes]  # by path within the run
MANIFEST = f"{checkpoint.FOLDER}/{checkpoint.MANIFEST}"


def _is_log(name: str) -> bool:
    """Logs are made again from the checkpoint, so one that is locked can be skipped."""
    return name in OUR_FILES or fnmatch(name, EVENTS.format("*"))


def _unless_locked(name: str) -> AbstractContextManager[None]:
    return suppress(PermissionError) if _is_log(name) else nullcontext()


def pack(run: Path) -> Files:
    packed = {}
    folders = [run, *(each / checkpoint.FOLDER for each in (run, *kept.folders(run).values()))]
    for path in filter(Path.is_file, (x for folder in folders for x in folder.glob("[!.]*"))):
        name = path.relative_to(run).as_posix()
        with _unless_locked(name):
            packed[name] = path.read_bytes()
    return packed


def unpack(packed: Files, run: Path) -> None:
    """Write the files in the order of a save, so a crash leaves the old checkpoint or the new."""
    for name in sorted(
        packed, key=lambda name: ("/" not in name, name.endswith(MANIFEST), name == MANIFEST)
    ):
        if not (run / name).resolve().is_relative_to(run.resolve()):
            raise RunError(f"A worker sent {name!r}, which is outside the run directory.")
        (run / name).parent.mkdir(parents=True, exist_ok=True)
        with _unless_locked(name):
            files.replace(run / name, packed[name], durable="/" in name)
    if MANIFEST in packed:
        checkpoint.remove_unnamed(run)
        kept.update(run)
    for events in run.glob(EVENTS.format("*")):
        if events.name not in packed:
            with _unless_locked(events.name):
                events.unlink()
