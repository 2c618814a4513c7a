"""An instance is one environment, and the copies of a class are independent or kept apart."""

import dataclasses
import datetime
import itertools
import threading

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import Walk, make, same_weights

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")
WORLD = {"x": 0.0, "owner": None}


class OnSimulator(Walk):
    """All its copies in a process move one body. It raises if another has moved it."""

    def reset(self, **keywords):
        obs, info = super().reset(**keywords)
        WORLD["x"] = self.left_at = float(obs[0])
        return obs, info

    def step(self, action):
        obs, _, *rest = super().step(action)
        moved = WORLD["x"] != self.left_at
        WORLD["x"] = self.left_at = WORLD["x"] + float(action)
        return obs, -1000.0 if moved else 1.0, *rest


class Licensed(Walk):
    def __init__(self):
        if WORLD["owner"]:
            raise RuntimeError("one simulator a process")
        WORLD["owner"] = True
        super().__init__()

    def close(self):
        WORLD["owner"] = None


class Scenarios(Walk):
    """It counts its episodes, owns a generator, and pays what it is told to."""

    def __init__(self, pay=1.0):
        super().__init__()
        self.pay, self.episode, self.rng = pay, 0, np.random.default_rng(7)

    def reset(self, **keywords):
        self.episode += 1
        obs, info = super().reset(**keywords)
        return obs + np.float32(self.episode % 3 + self.rng.random()), info

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs + np.float32(self.rng.random()), self.pay, *rest


def test_an_instance_is_neither_copied_nor_stepped_outside_training():
    env = Walk()
    env.handle = threading.Lock()  # no copy could be made
    agent = zoo.make("ppo", env, compile=False, total_steps=2000).learn()
    assert (agent.options.n_envs, agent.options.n_steps) == (1, 8 * 128)
    assert (env.steps, env.closes, agent.options.eval_freq) == (2000, 0, 0)


def test_one_instance_keeps_a_presets_rhythm_of_updates():
    many, one = (zoo.make("bdq", env).options for env in ("CartPole-v1", gym.make("CartPole-v1")))
    assert (one.n_envs, one.train_freq) == (1, many.n_envs * many.train_freq)


@pytest.mark.parametrize("kind", [Scenarios, OnSimulator])
def test_evaluating_on_the_instance_leaves_training_as_it_was(kind):
    def trained(between, **options):
        agent = make("ppo", kind(), total_steps=160, **options)
        for steps in (43, 37, 80):
            between(agent.learn(steps, lambda agent: agent.steps != 99 or between(agent) or None))
        return agent.weights() | {"episodes": agent.episodes}

    plain = trained(lambda agent: None)
    assert same_weights(plain, trained(lambda agent: agent.evaluate(2) and None, eval_freq=21))


class Loader:
    def __init__(self):
        self.row, self.rng = 0, np.random.default_rng(0)


class Nested(Walk):
    """What decides its rewards is inside a dict, a list, an array and a helper."""

    def __init__(self):
        super().__init__()
        self.stats, self.past, self.visits, self.loader = {"n": 0}, [], np.zeros(3), Loader()

    def reset(self, **keywords):
        self.stats["n"] += 1
        self.loader.row += 1
        self.past.append(self.loader.rng.random())
        return super().reset(**keywords)

    def step(self, action):
        self.visits[action] += 1
        obs, _, *rest = super().step(action)
        return obs, self.stats["n"] + sum(self.past) + self.visits[0] + self.loader.row, *rest


class Large(Walk):
    def __init__(self):
        super().__init__()
        self.visits = np.zeros(20_000)
        self.visits[-1] = np.nan

    def step(self, action):
        self.visits[0] += 1
        obs, _, *rest = super().step(action)
        return obs, self.visits[0], *rest


class Deep(Walk):
    def __init__(self):
        super().__init__()
        self.shops = {"north": {"sales": [0]}, "south": (np.zeros(2),)}

    def step(self, action):
        sales, stock = self.shops["north"]["sales"], self.shops["south"][0]
        sales[0], stock[0] = sales[0] + 1, stock[0] + 2
        obs, _, *rest = super().step(action)
        return obs, sales[0] + stock[0], *rest


class Levels(Walk):
    """Its level rises later than the rollouts that test it before training go."""

    def __init__(self):
        super().__init__()
        self.levels = (episode // 300 for episode in itertools.count())

    def reset(self, **keywords):
        self.level = next(self.levels)
        return super().reset(**keywords)

    def step(self, action):
        return super().step(action)[0], self.level, True, False, {}


@dataclasses.dataclass(slots=True)
class Shelf:
    stock: np.ndarray
    sold: int = 0


class Shared(Walk):
    """One array is reached by two names and a view, and objects in a list are replaced."""

    def __init__(self):
        super().__init__()
        self.stock, self.day = np.zeros(4), datetime.date(2020, 1, 1)
        self.shelves = [Shelf(self.stock), Shelf(self.stock[2:])]
        self.last = Shelf(self.stock)

    def step(self, action):
        for shelf in self.shelves:
            shelf.stock[0], shelf.sold = shelf.stock[0] + 1, shelf.sold + 1
        self.last, self.day = (
            Shelf(self.stock, self.last.sold + 1),
            self.day + datetime.timedelta(1),
        )
        obs, _, *rest = super().step(action)
        return obs, self.stock.sum() + self.shelves[1].sold + self.last.sold + self.day.day, *rest


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Nested, {}),
        (Deep, {}),
        (Shared, {}),
        (Deep, {"n_envs": 2}),
        (Deep, {"vec_env": "subprocess"}),
    ],
)
def test_state_inside_containers_and_helpers_is_put_back_too(kind, options):
    plain, evaluated = (make("ppo", kind(), eval_freq=freq, **options) for freq in (0, 21))
    evaluated.evaluate(2)
    with plain, evaluated:
        np.testing.assert_array_equal(plain.learn(160).episodes, evaluated.learn(160).episodes)


@pytest.mark.parametrize("env", [Nested, Large, Deep, Levels, Large(), Deep()])
def test_each_evaluation_starts_from_the_same_state(env):
    agent = make("ppo", env)
    assert agent.evaluate(200).returns.tolist() == agent.evaluate(200).returns.tolist()


def test_a_copy_that_carries_nothing_between_episodes_is_made_only_once():
    seen = []
    agent = make("ppo", Walk)
    for _ in range(2):
        agent.evaluate(1, watch=lambda env: seen.append(env.unwrapped))
    assert len(set(map(id, seen))) == 1


def test_a_second_instance_disturbs_neither_a_shared_simulator_nor_a_separate_one():
    agent = make("ppo", OnSimulator(), eval_env=OnSimulator(), eval_freq=7).learn(96)
    assert agent.learn(96).episodes[:, 1].min() > 0
    separate = Walk()
    make("ppo", separate, eval_env=Walk(), eval_freq=7).learn(96)
    assert separate.steps == 96


def test_noise_does_not_hide_a_shared_simulator_nor_pass_for_one():
    def noisy(kind):
        class Noisy(kind):
            def step(self, action):
                obs, *rest = super().step(action)
                return obs + np.float32(np.random.default_rng().normal()), *rest

        return Noisy

    assert make("ppo", noisy(Walk), vec_env="sync").options.n_envs == 8
    assert make("ppo", noisy(OnSimulator), vec_env="sync").options.n_envs == 1


def test_an_action_space_that_changes_later_is_refused():
    class Growing(Walk):
        def reset(self, **keywords):
            self.action_space = gym.spaces.Discrete(3 + self.steps // 1000)
            return super().reset(**keywords)

    with pytest.raises(zoo.SpaceError, match=r"from Discrete\(3\) to Discrete\(4\)"):
        make("vpg", Growing, n_envs=1, n_steps=500).learn(1100)


def test_evaluation_plays_the_instance_as_it_now_is_and_keeps_the_users_change():
    env = Scenarios()
    agent = make("ppo", env, total_steps=200).learn(42)
    env.pay = 3.0
    result = agent.evaluate(3)
    assert (result.returns == 3 * result.lengths).all()
    env.pay = 5.0
    _, total, length = agent.learn(58).episodes[-1]
    assert total == 5 * length


def test_an_instances_own_generator_resumes_exactly(tmp_path):
    class Noisy(Scenarios):
        def reset(self, **keywords):
            self.episode = 0
            return super().reset(**keywords)

    agent = make("ppo", Noisy(), total_steps=128).learn(43)
    agent.save(tmp_path)
    assert same_weights(zoo.load(tmp_path, env=Noisy()).learn().weights(), agent.learn().weights())


def test_copies_of_an_instance_are_made_only_if_they_play_as_it_does():
    heavy = gym.make("Hopper-v5")
    heavy.unwrapped.model.opt.gravity[2] = -20  # a copy would be built again from the file
    inner = Walk()
    tied = gym.wrappers.TransformReward(inner, lambda reward: float(inner.x[1]))
    for env in (heavy, tied, OnSimulator()):
        with pytest.raises(zoo.EnvError, match="cannot be copied for n_envs"):
            make("ppo", env, n_envs=2)


@pytest.mark.parametrize(
    ("kind", "vec_env"), [(OnSimulator, "auto"), (Licensed, "auto"), (Licensed, "subprocess")]
)
def test_copies_that_cannot_share_a_process_get_one_each(kind, vec_env):
    with make("ppo", kind, n_envs=2, vec_env=vec_env, eval_freq=16) as agent:
        assert agent.learn(64).episodes[:, 1].min() > -100
        assert agent.evaluate(2).mean > -100


def test_told_to_stay_in_one_process_they_are_one_or_refused():
    assert make("ppo", OnSimulator, vec_env="sync").options.n_envs == 1
    with pytest.raises(zoo.EnvError, match="disturb one another. Set vec_env to subprocess"):
        make("ppo", OnSimulator, vec_env="sync", n_envs=2)
    with pytest.raises(zoo.EnvError, match="disturb one another"):
        make("ppo", gym.vector.SyncVectorEnv([OnSimulator] * 2))


def test_copies_that_share_a_file_are_not_helped_by_subprocesses(tmp_path):
    class OnDisk(Walk):
        def reset(self, **keywords):
            (tmp_path / "x").write_text(str(keywords["seed"]))
            return super().reset(**keywords)

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float((tmp_path / "x").read_text()), *rest

    with pytest.raises(zoo.EnvError, match="disturb one another. Set n_envs to 1"):
        make("ppo", OnDisk, n_envs=2)


@pytest.mark.parametrize("options", [{}, {"frame_stack": 2}])
def test_spaces_are_read_after_the_first_reset(options):
    class Reconfigured(Walk):
        def __init__(self):
            super().__init__()
            self.observation_space, self.action_space = (gym.spaces.Discrete(2),) * 2

        def reset(self, **keywords):
            self.observation_space, self.action_space = (
                Walk().observation_space,
                Walk().action_space,
            )
            return super().reset(**keywords)

    agent = make("ppo", Reconfigured, **options).learn(32)
    assert agent.action_space == gym.spaces.Discrete(3) and agent.observation_space.shape[-1] == 2
