"""The last few checkpoints of a run, each in a folder that loads as a run directory does."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from zoo.errors import RunError
from zoo.storage import checkpoint

FOLDER = "kept"
UNFINISHED, UNWANTED = ".partial", ".removed"  # renames make adding and removing atomic


def is_kept(path: Path) -> bool:
    return path.parent.name == FOLDER and checkpoint.manifest_path(path.parent.parent).exists()


def folders(run: Path) -> dict[int, Path]:
    """The kept checkpoints by step, earliest first. Folders that the user renamed are ignored."""
    found = (x for x in run.glob(f"{FOLDER}/step-*") if re.fullmatch(r"step-\d+", x.name))
    return dict(sorted((int(x.name.removeprefix("step-")), x) for x in found))


def update(run: Path) -> None:
    """Add the run's present checkpoint, and remove all but the last `keep_checkpoints`."""
    header, folder = checkpoint.read_manifest(run), run / FOLDER
    steps, count = header["steps"], header["recipe"]["options"].get("keep_checkpoints", 1)
    for name in (UNFINISHED, UNWANTED):
        shutil.rmtree(folder / name, ignore_errors=True)
    if count > 1:
        own = folder / UNFINISHED / checkpoint.FOLDER
        own.mkdir(parents=True)
        for file in (*(entry["file"] for entry in header["parts"].values()), checkpoint.MANIFEST):
            _share(run / checkpoint.FOLDER / file, own / file)
        _remove(folder / f"step-{steps}")
        own.parent.rename(folder / f"step-{steps}")
    found = folders(run)
    # After a save with overwrite=True, some may be of the run or the branch that it replaced.
    ours = [x for step, x in found.items() if step <= steps and _id(x) == header["recipe"]["id"]]
    for path in found.values():
        if _id(path) and (count == 1 or path not in ours[-count:]):
            _remove(path)


def _id(path: Path) -> str | None:
    with suppress(RunError):
        return checkpoint.read_manifest(path)["recipe"]["id"]
    return None


def _share(source: Path, target: Path) -> None:
    """A checkpoint's files are never changed, so a hard link is as good as a copy."""
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        shutil.copyfile(source, target)


def _remove(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path.rename(path.with_name(UNWANTED)))
