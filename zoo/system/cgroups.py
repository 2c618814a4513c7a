"""The limits that Linux control groups, version 1 or 2, put on this process: a container's."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
MEMORY_FILES = (  # a limit, and the use that counts against it
    ("memory.max", "memory.current"),
    ("memory.high", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),
)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    """No limit is written as "max" or -1, and neither is returned."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _groups(controller: str) -> Iterator[Path]:
    """The folder of our group and of each above it, since all their limits apply."""
    own = {}
    for line in _text(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(PROCESS / "mountinfo").splitlines():
        words = line.split(" ")
        root, mounted, kind, options = words[3], words[4], words[-3], words[-1].split(",")
        if kind in own and (kind == "cgroup2" or controller in options):
            inside = own[kind].is_relative_to(root)
            below = own[kind].relative_to(root) if inside else PurePosixPath()
            yield from (Path(mounted, folder) for folder in (below, *below.parents))


def cpu_quota() -> float:
    """The CPU quota in cores; infinite if there is none."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        found = [x for name in names for x in _numbers(group / name)]
        if len(found) == 2:
            quotas.append(found[0] / found[1])
    return min(quotas)


def _file_cache(group: Path) -> int:
    """The page cache counts as used, but the kernel reclaims it before it kills anything."""
    stat = dict(line.split() for line in _text(group / "memory.stat").splitlines())
    names = "active_file", "inactive_file"
    return sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in names)


def memory_left() -> float:
    """The bytes left for all the group's processes; infinite if there is no limit."""
    rooms = [math.inf]
    for group in _groups("memory"):
        for limit_file, use_file in MEMORY_FILES:
            for limit in _numbers(group / limit_file):
                used = max(sum(_numbers(group / use_file)) - _file_cache(group), 0)
                rooms.append(max(limit - used, 0))
    return min(rooms)
