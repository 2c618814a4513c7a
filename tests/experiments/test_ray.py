"""A real head and worker node on loopback, with the worker killed in mid-run."""

import re
import subprocess
import sys

import pytest

import zoo
from benchmarks.resume_kills import outcome
from zoo.storage import transfer
from zoo.storage.checkpoint import manifest_path, read_manifest

SETTINGS = {"backends": "torch", "seeds": 2, "total_steps": 4000, "episodes": 2, "compile": False}
SETTINGS |= {"n_envs": 4, "n_steps": 8, "net_arch": [4], "eval_freq": 0, "eval_max_steps": 12}
# In a process of its own, since Ray takes over signals and leaves threads behind.
DRIVER = """
import contextlib, os, signal, sys, threading, traceback
from concurrent.futures import ThreadPoolExecutor
import psutil, ray, zoo
from ray.cluster_utils import Cluster
from zoo.experiments import cluster

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
soon = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
head = node | {"num_cpus": 0, "include_dashboard": False, "_system_config": soon}
nodes = Cluster(initialize_head=True, head_node_args=head)
doomed = nodes.add_node(num_cpus=1, **node)
ray.init(nodes.address, _node_ip_address="127.0.0.1")
cluster.STRETCH_SECONDS, unpack = 0, cluster.transfer.unpack
begun, killed = threading.Event(), threading.Event()

def unpack_and_wait(files, run):
    unpack(files, run)
    if not begun.is_set():
        print("killed at", zoo.load(run).steps)
        begun.set()
        killed.wait()

cluster.transfer.unpack = unpack_and_wait
settings = SETTINGS | {"out": sys.argv[1], "ray": nodes.address}
sweep = ThreadPoolExecutor().submit(zoo.sweep, "vpg", "CartPole-v1", **settings)
try:
    assert begun.wait(100), sweep.exception(0)
    nodes.remove_node(doomed, allow_graceful=False)
    cluster.STRETCH_SECONDS = 30
    killed.set()
    nodes.add_node(num_cpus=1, **node)
    print("finished", len(sweep.result(100).finished), sweep.result().failed)
except BaseException:
    traceback.print_exc()
finally:
    killed.set()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    sys.stdout.flush()
    os.killpg(0, signal.SIGKILL)  # a killed node leaves its agents behind
"""


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_a_killed_node_loses_nothing(tmp_path, in_process, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it on loopback
    monkeypatch.setenv("HOME", str(tmp_path))  # for the token that it writes
    code = f"SETTINGS = {SETTINGS}\n{DRIVER}"
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "ray"],
        capture_output=True,
        text=True,
        process_group=0,
    )
    assert "finished 2 {}" in done.stdout, done.stdout + done.stderr
    assert done.stderr.count("evaluation episodes had not ended") == 1  # from both seeds
    assert 0 < int(re.search(r"killed at (\d+)", done.stdout)[1]) < 4000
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
