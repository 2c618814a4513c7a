"""What each worker of a sweep is given, and what it says back. GPUs and Ray are mocks."""

import sys
from unittest import mock

import pytest

import zoo
from tests.experiments.test_sweep import SMALL
from zoo.experiments import cluster, grid
from zoo.experiments.planner import Planner

TELLS = """
import os, warnings, gymnasium as gym, threadpoolctl

class Tells(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        if "OPENBLAS_NUM_THREADS" in os.environ and "told" not in vars(self):  # in a worker
            blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
            self.told = os.environ["CUDA_VISIBLE_DEVICES"], max(x["num_threads"] for x in blas)
            warnings.warn("I have GPU %s and %d thread" % self.told)
            warnings.warn("I am worn")
        return self.env.step(action)
"""


def test_workers_share_the_gpus_keep_to_a_thread_and_are_heard_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    (tmp_path / "tells.py").write_text(TELLS)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    settings = SMALL | {"backends": "torch", "seeds": 3, "workers": 2, "eval_max_steps": 3}
    with pytest.warns(Warning) as said:
        done = zoo.sweep("vpg", f"{tmp_path}/tells:Tells", out=tmp_path / "out", **settings)
    messages = sorted(str(x.message) for x in said)
    assert not done.failed and sum("had not ended" in text for text in messages) == 1
    assert [text for text in messages if text.startswith("I ")] == [
        "I am worn",
        "I have GPU 5 and 1 thread",
        "I have GPU 7 and 1 thread",
    ]


@pytest.mark.parametrize(
    "options, gpus, share",
    [
        ({"device": "cuda"}, 2, 0.3333),
        ({"device": "cuda"}, 8, 1),
        ({"net_arch": [1024, 1024]}, 2, 0.3333),
        ({"net_arch": [1024, 1024]}, 0, 0),
        ({"net_arch": [1024, 1024], "device": "cpu"}, 2, 0),
        ({}, 2, 0),
        ({"device": "cuda"}, 0, None),
    ],
)
def test_ray_is_asked_for_a_gpu_by_runs_that_use_one(tmp_path, monkeypatch, options, gpus, share):
    ray = mock.Mock()
    ray.nodes.return_value = [
        {"Alive": True, "Resources": {"CPU": 6, "GPU": gpus}},
        {"Alive": True, "Resources": {"CPU": 64}},
        {"Alive": False, "Resources": {"CPU": 6, "GPU": 4}},
    ]
    monkeypatch.setitem(sys.modules, "ray", ray)
    settings = {"algorithms": "ppo", "envs": "CartPole-v1", "seeds": 1} | options
    (job,) = grid.plan(tmp_path, settings, {}, Planner(tmp_path, elsewhere=True)).jobs
    if share is None:
        with pytest.raises(zoo.BackendError, match="has a GPU"):
            cluster.Cluster("mock", 1, None).runner(job)
    else:
        cluster.Cluster("mock", 1, None).runner(job)
        ray.remote.assert_called_once_with(num_cpus=1, num_gpus=share)
