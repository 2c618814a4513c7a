"""A run knows what it ran on: a changed environment is noticed, and the same is never refused."""

from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import Walk, make, same_weights
from zoo.cli import main


class Paid(Walk):
    def __init__(self, pay=1.0, bonus=0.0, port=0):
        super().__init__()
        self.pay, self.bonus, self.port = pay, bonus, port  # the bonus is never reached

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, self.pay * reward, *rest


def doubled():
    return gym.wrappers.TransformReward(Paid(), lambda reward: 2 * reward)


def shifted():
    return gym.wrappers.TransformObservation(Paid(), lambda obs: obs + 1, None)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (Paid, doubled, "other rewards"),
        (Paid, shifted, "other observations"),
        (Paid, lambda: Paid(bonus=5), "its bonus is 5, not 0"),
        (Paid, lambda: gym.wrappers.TimeLimit(Paid(), 900), "time limit is 900"),
        (Paid(pay=2), Paid(), "its pay is 1, not 2"),
        (Paid(), doubled(), "its wrappers are"),
        (Paid(bonus={"goal": 1}), Paid(bonus={"goal": 2}), "its bonus.goal is 2, not 1"),
        (Paid(bonus=np.zeros(9)), Paid(bonus=np.ones(9)), "its bonus is different"),
        (Paid(bonus="easy"), Paid(bonus="hard"), "its bonus is different"),
        (doubled(), gym.wrappers.TransformReward(Paid(), lambda x: -x), "function <lambda>"),
        (gym.make("FrozenLake-v1"), gym.make("FrozenLake-v1", is_slippery=False), "is_slippery"),
        ("Pendulum-v1", gym.make("Pendulum-v1", g=2), "its g is 2, not 10"),
    ],
)
def test_a_change_is_refused_unless_it_is_meant(before, after, message, tmp_path):
    make("ppo", before).learn(32).save(tmp_path)
    for use in (zoo.Agent.evaluate, lambda agent: agent.learn(32)):
        with pytest.raises(zoo.EnvError, match=f"{message}.*allow_env_change"):
            use(zoo.load(tmp_path, env=after))
    assert zoo.load(tmp_path, env=after, allow_env_change=True).evaluate(1).lengths[0] > 0
    assert zoo.load(tmp_path).evaluate(1, env=after).lengths[0] > 0


GOAL = """
from tests.envs.tiny import Walk
FINE = {}
class Task(Walk):
    prize = {}
    def __init__(self):
        super().__init__()
        self.toll, self.window = {}, {}
    def bonus(self):
        return {} * self.prize - self.toll - FINE if self.x[0] > 1e6 else 0
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + self.bonus(), *rest
"""


@pytest.mark.parametrize("made", [lambda task: task, lambda task: task()])
@pytest.mark.parametrize(
    ("edit", "message"),
    [(0, "FINE is 3"), (1, "prize is 3"), (2, "toll is 3"), (3, None), (4, "function bonus")],
)
def test_an_edited_number_that_random_play_never_reaches(made, edit, message, tmp_path):
    def task(numbers):
        exec(GOAL.format(*numbers), names := {"__name__": "goal"})
        return made(names["Task"])

    make("ppo", task([2] * 5)).save(tmp_path)
    edited = zoo.load(tmp_path, env=task([2 + (place == edit) for place in range(5)]))
    with pytest.raises(zoo.EnvError, match=message) if message else nullcontext():
        assert edited.evaluate(1).lengths[0] > 0


class Unrepeatable(Paid):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.default_rng().random(), *rest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Paid, Paid()),
        (Paid(port=1), lambda: Paid(port=2)),
        (Paid, lambda: gym.wrappers.RecordEpisodeStatistics(Paid())),
        (Paid(bonus="/data/prices.csv"), Paid(bonus="/mnt/prices.csv")),
        (Unrepeatable, Unrepeatable),
        ("CartPole-v1", lambda: gym.make("CartPole-v1", render_mode="rgb_array")),
        (gym.make("Taxi-v4"), "Taxi-v4"),
    ],
)
def test_the_same_environment_by_another_route(before, after, tmp_path):
    make("ppo", before).learn(32).save(tmp_path)
    assert zoo.load(tmp_path, env=after).evaluate(1).lengths[0] > 0


def test_an_instance_that_a_callback_changed_is_still_the_runs_own(tmp_path):
    env = Paid()
    make("ppo", env, out=tmp_path).learn(32, lambda agent: setattr(env, "pay", agent.steps))
    for same in (env, Paid()):
        assert zoo.load(tmp_path, env=same).evaluate(1).lengths[0] > 0


def test_an_edited_file_is_noticed_and_an_edited_comment_is_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = "from tests.envs.tiny import Walk\nclass Task(Walk):\n    def step(self, a):\n"
    text += "        o, r, *rest = super().step(a)\n        return o, {}, *rest\n"
    for name, reward in {"first": "r", "commented": "(r)", "edited": "r - 1e-2"}.items():
        (tmp_path / f"{name}_task.py").write_text(text.format(reward))
    assert main(["train", "vpg", "first_task:Task", "--steps", "128", "--out", "run"]) == 0
    assert main(["eval", "run", "--env", "commented_task:Task"]) == 0
    assert main(["eval", "run", "--env", "edited_task:Task"]) == 2
    assert "--allow-env-change" in capsys.readouterr().err
    assert (
        main(["resume", "run", "--env", "edited_task:Task", "--steps", "256", "--allow-env-change"])
        == 0
    )
    assert main(["eval", "run", "--env", "edited_task:Task"]) == 0


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
@pytest.mark.parametrize(
    "change",
    [
        {"env": lambda: Paid(pay=1e-3), "allow_env_change": True},
        {"env": lambda: Paid(pay=100), "eval_max_steps": 1},
    ],
)
def test_the_best_policy_does_not_outlive_what_scored_it(change, tmp_path):
    make("ppo", lambda: Paid(pay=100), eval_freq=32, total_steps=128, out=tmp_path).learn(64)
    assert zoo.load(tmp_path, best=True).steps == 64
    zoo.load(tmp_path, out=tmp_path, **change).learn(8)
    with pytest.raises(zoo.RunError, match="no best policy"):
        zoo.load(tmp_path, best=True)


def test_a_shared_policy_holds_no_experience_or_arguments(tmp_path):
    agent = make("bdq", "tests.envs.tiny:Walk", env_kwargs={"token": "placeholder-123"})
    agent.learn(64).save(tmp_path / "run")
    assert main(f"export {tmp_path}/run --format policy --out {tmp_path}/policy".split()) == 0
    files = [path for path in (tmp_path / "policy").rglob("*") if path.is_file()]
    assert [x.name.split(".")[0] for x in files if x.suffix == ".safetensors"] == ["latest"]
    assert not any(
        word in x.read_bytes() for x in files for word in (b"placeholder", b"tests.envs")
    )
    shared = zoo.load(tmp_path / "policy", env=Walk)
    assert same_weights(shared.weights(), agent.weights()) and not len(shared.episodes)
    assert shared.evaluate(2).mean == agent.evaluate(2).mean
    with pytest.raises(zoo.RunError, match="holds a policy alone"):
        shared.learn(8)
