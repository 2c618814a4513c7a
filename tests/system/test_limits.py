"""Cores, memory and GPUs, read from made-up control groups and a made-up nvidia-smi."""

import os

import pytest

from zoo.system import cgroups, machine

MIB = 2**20


@pytest.fixture
def container(tmp_path, monkeypatch):
    def build(groups, mounts, files):
        """Each mount is the group at its root, its folder, and its type and options."""
        lines = [
            f"9 1 0:9 {root} {tmp_path / at} rw shared:1 - {kind}" for root, at, kind in mounts
        ]
        for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    return build


def test_version_2_takes_the_tightest_limit_above_us_less_what_is_used(container):
    files = {
        "fs/pod/cpu.max": "350000 100000",
        "fs/pod/job/cpu.max": "max 100000",
        "fs/pod/memory.max": 100 * MIB,
        "fs/pod/memory.current": 90 * MIB,
        "fs/pod/memory.stat": f"anon 1\nactive_file {5 * MIB}\ninactive_file {15 * MIB}",
        "fs/pod/job/memory.max": "max",
        "fs/pod/job/memory.high": 60 * MIB,
        "fs/pod/job/memory.current": MIB,
        "fs/other/memory.max": 1,
    }
    container("0::/pod/job", [("/", "fs", "cgroup2 cgroup2 rw")], files)
    assert (machine.cores(), machine.free_memory()) == (3, 30 * MIB)


def test_version_1_in_a_container_that_sees_only_its_own_group(container):
    mounts = [
        ("/docker/a", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/docker/a", "memory", "cgroup cgroup rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": 50000,
        "cpu/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 2**63 - 4096,
        "memory/job/memory.limit_in_bytes": 50 * MIB,
        "memory/job/memory.usage_in_bytes": 40 * MIB,
        "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {2 * MIB}",
    }
    container("4:memory:/docker/a/job\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/", mounts, files)
    assert (machine.cores(), machine.free_memory()) == (1, 12 * MIB)


def test_without_limits_the_machine_decides(container):
    assert machine.cores() == 64
    files = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    container("1:cpu:/", [("/", "cpu", "cgroup cgroup rw,cpu")], files)
    assert machine.cores() == 64 and machine.free_memory() > 100 * MIB


@pytest.mark.parametrize(
    "visible, expected",
    [(None, ["0", "1"]), ("3, GPU-ab", ["3", "GPU-ab"]), ("", []), ("-1", []), ("2,-1,0", ["2"])],
)
def test_visible_gpus(tmp_path, monkeypatch, visible, expected):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: A (UUID: GPU-a)'; echo 'GPU 1: B (UUID: GPU-b)'")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert machine.gpus() == expected
