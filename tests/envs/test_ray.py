"""Copies on a real head and worker node, on loopback, with the worker killed in mid-run."""

import subprocess
import sys

import zoo
from tests.envs.tiny import Walk, make, same_weights

SETTINGS = {"n_envs": 2, "total_steps": 64, "checkpoint_freq": 16}
# In a process of its own, since Ray takes over signals and leaves threads behind.
DRIVER = """
import contextlib, os, signal, sys, traceback
import psutil, ray, zoo
from ray.cluster_utils import Cluster
from tests.envs.tiny import Walk, make

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
soon = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
head = node | {"num_cpus": 0, "include_dashboard": False, "_system_config": soon}
try:
    nodes = Cluster(initialize_head=True, head_node_args=head)
    doomed = nodes.add_node(num_cpus=1, **node)
    ray.init(nodes.address, _node_ip_address="127.0.0.1")

    def kill(agent):
        if agent.steps == 40:
            print("steps", agent.envs.get_attr("steps"))
            actors = [x for x in psutil.Process().children(True) if "OnNode" in x.name()]
            nodes.remove_node(doomed, allow_graceful=False)
            assert len(actors) == 2
            for actor in actors:  # they would outlive their node by a moment
                with contextlib.suppress(psutil.NoSuchProcess):
                    actor.kill()

    make("vpg", Walk, vec_env="ray", out=sys.argv[1], **SETTINGS).learn(callback=kill)
except zoo.WorkerError as error:
    print(error)
except BaseException:
    traceback.print_exc()
finally:
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    sys.stdout.flush()
    os.killpg(0, signal.SIGKILL)  # a killed node leaves its agents behind
"""


def test_a_dead_node_is_named_and_the_run_resumes_as_if_it_had_been_local(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it on loopback
    monkeypatch.setenv("HOME", str(tmp_path))  # for the token that it writes
    monkeypatch.setenv("RAY_raylet_start_wait_time_s", "150")  # on a busy machine
    done = subprocess.run(
        [sys.executable, "-c", DRIVER.replace("SETTINGS", repr(SETTINGS)), tmp_path / "run"],
        capture_output=True,
        text=True,
        timeout=300,
        process_group=0,
    )
    assert "steps [20, 20]" in done.stdout, done.stdout + done.stderr
    assert "Step 42: Environment 0 was lost with its Ray node" in done.stdout, done.stdout
    resumed = zoo.load(tmp_path / "run", env=Walk, vec_env="sync")
    assert resumed.steps == 32
    assert same_weights(resumed.learn().weights(), make("vpg", Walk, **SETTINGS).learn().weights())
