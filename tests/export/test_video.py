"""Videos, read back frame by frame."""

import ctypes.util
import json
import os
import subprocess
import sys

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest

import zoo
from tests.runs.common import Walk, assert_same, small
from zoo.export import video


class Drawn(Walk):
    """Its picture, of odd size, reddens with each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__(limit=5)
        self.render_mode = render_mode

    def render(self):
        if self.render_mode:
            return np.full((33, 47, 3), (40 * self.t, 20, 90), np.uint8)


class Growing(Drawn):
    def render(self):
        return super().render()[: 10 + self.t]


def frames_of(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(data, np.uint8).reshape(height, width, 3) for data in reader])


@pytest.mark.parametrize("name", ["-a b.mp4", "c:d.GIF"])
@pytest.mark.parametrize("env", [Drawn, Drawn("rgb_array")])
def test_every_state_is_a_frame(env, name, tmp_path):
    agent = small(env=env)
    returns = agent.evaluate(2, video=tmp_path / name).returns
    colours = [(40 * t, 20, 90) for t in range(6)] * 2
    np.testing.assert_allclose(frames_of(tmp_path / name)[:, 10, 10], colours, atol=8)  # lossy
    assert returns.tolist() == agent.evaluate(2).returns.tolist()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_recording_leaves_training_alone(tmp_path):
    def record(agent):
        if agent.steps == 46:
            agent.evaluate(1, video=tmp_path / "a.gif")

    assert_same(small(env=Drawn).learn(80, record), small(env=Drawn).learn(80))


@pytest.mark.parametrize(
    "env, name, message",
    [
        (Drawn, "a.avi", "ends in .mp4 or .gif"),
        (Walk, "a.mp4", "needs it to take render_mode"),
        (Drawn(), "a.mp4", "make the environment with render_mode='rgb_array'"),
        (Growing, "a.mp4", "Keep to one size"),
    ],
)
def test_a_failure_leaves_the_earlier_file(env, name, message, tmp_path):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(zoo.ZooError, match=message):
        small(env=env).evaluate(1, video=tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_failing_or_missing_encoder_is_reported(tmp_path, monkeypatch):
    monkeypatch.setitem(video.ENCODINGS, ".mp4", "-f mp4 -c:v absent")
    with pytest.raises(zoo.RunError, match="ffmpeg failed.*absent"):
        small(env=Drawn).evaluate(20, video=tmp_path / "a.mp4")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(zoo.ZooError, match=r"parity-zoo\[video\]"):
        small(env=Drawn).evaluate(1, video=tmp_path / "a.mp4")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("env, name", [("CartPole-v1", "a.gif"), ("Hopper-v5", "a.mp4")])
def test_the_command_needs_no_screen(env, name, tmp_path):
    if "mujoco" in gym.spec(env).entry_point and not ctypes.util.find_library("EGL"):
        pytest.skip("MuJoCo needs EGL to draw without a screen")
    small("ppo", env=env).save(tmp_path)
    bare = {k: v for k, v in os.environ.items() if not k.endswith(("DISPLAY", "_GL", "DRIVER"))}
    words = ["eval", tmp_path, "--video", tmp_path / name, "--json", "--max-steps", "5"]
    printed = subprocess.check_output([sys.executable, "-m", "zoo", *words], env=bare)
    frames = frames_of(tmp_path / name)
    assert json.loads(printed)["lengths"] == [5] and len(frames) == 6
    assert frames[0].std() > 10 and (frames[0] != frames[-1]).any()
