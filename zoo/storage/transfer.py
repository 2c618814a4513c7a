"""A run directory as bytes, for machines that share no disk."""

from pathlib import Path

from zoo.errors import RunError
from zoo.storage import checkpoint
from zoo.system import files

Files = dict[str, bytes]  # by path within the run
MANIFEST = f"{checkpoint.FOLDER}/{checkpoint.MANIFEST}"


def pack(run: Path) -> Files:
    paths = [*run.glob("[!.]*"), *run.glob(f"{checkpoint.FOLDER}/[!.]*")]
    return {path.relative_to(run).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def unpack(packed: Files, run: Path) -> None:
    """In the order of a save, so that a crash leaves the old checkpoint or the new one."""
    (run / checkpoint.FOLDER).mkdir(parents=True, exist_ok=True)
    for name in sorted(packed, key=lambda name: ("/" not in name, name == MANIFEST)):
        if not (run / name).resolve().is_relative_to(run.resolve()):
            raise RunError(f"A worker sent {name!r}, which is outside the run directory.")
        files.replace(run / name, packed[name], durable="/" in name)
    checkpoint.remove_unnamed(run)
    for events in run.glob("events.out.tfevents.*"):
        if events.name not in packed:
            events.unlink()
