"""A real head and worker node on loopback, with the worker killed in mid-run."""

import subprocess
import sys

import pytest

import zoo
from benchmarks.resume_kills import outcome
from zoo.runs import transfer
from zoo.runs.checkpoint import manifest_path, read_manifest

SETTINGS = {"backends": "torch", "seeds": 2, "total_steps": 4000, "episodes": 2, "compile": False}
SETTINGS |= {"n_envs": 4, "n_steps": 8, "net_arch": [4], "eval_freq": 0}
# In a process of its own, since Ray takes over signals and leaves threads behind.
DRIVER = """
import os, sys, threading, time
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
from ray.cluster_utils import Cluster
import zoo
from zoo.experiments import cluster

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
nodes = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0, "include_dashboard": False})
doomed = nodes.add_node(num_cpus=1, **node)
cluster.STRETCH_SECONDS, unpack, killed = 0.05, cluster.transfer.unpack, []

def unpack_then_kill(files, run):
    unpack(files, run)
    if not killed:
        killed.append(zoo.load(run).steps)
        nodes.remove_node(doomed, allow_graceful=False)
        nodes.add_node(num_cpus=1, **node)
        cluster.STRETCH_SECONDS = 30

cluster.transfer.unpack = unpack_then_kill
try:
    done = zoo.sweep("vpg", "CartPole-v1", out=sys.argv[1], ray=nodes.address, **SETTINGS)
    print(*killed, len(done.finished), done.failed)
finally:
    nodes.shutdown()
"""


def test_a_killed_node_loses_nothing(tmp_path, in_process):
    code = f"SETTINGS = {SETTINGS}\n{DRIVER}"
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "ray"], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    killed_at, *rest = done.stdout.splitlines()[-1].split()
    assert 0 < int(killed_at) < 4000 and rest == ["2", "{}"], done.stdout
    for local in zoo.sweep("vpg", "CartPole-v1", out=tmp_path / "local", **SETTINGS).finished:
        remote = tmp_path / "ray" / local.relative_to(tmp_path / "local")
        assert outcome(remote) == outcome(local)
        assert zoo.compare(remote).summaries[0].mean == zoo.compare(local).summaries[0].mean


def test_a_transfer_that_is_cut_short_leaves_the_old_checkpoint(tmp_path, monkeypatch):
    agent = zoo.make("vpg", "CartPole-v1", out=tmp_path / "here", compile=False).learn(8)
    transfer.unpack(transfer.pack(tmp_path / "here"), tmp_path / "there")
    agent.learn(8)
    replace = transfer.files.replace

    def failing(path, *rest, **keywords):
        if path == manifest_path(tmp_path / "there"):
            raise OSError
        replace(path, *rest, **keywords)

    monkeypatch.setattr(transfer.files, "replace", failing)
    with pytest.raises(OSError):
        transfer.unpack(transfer.pack(tmp_path / "here"), tmp_path / "there")
    assert zoo.load(tmp_path / "there").steps == read_manifest(tmp_path / "there")["steps"] == 8
