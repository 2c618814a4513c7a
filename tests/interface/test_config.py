"""Config files, as people save and type them."""

import re

import pytest

import zoo
from tests.spaces.test_learning import ACTIONS, OBSERVATIONS, Quiz
from zoo.settings.config import write_config

CLEAN = """algorithm = "ppo"
env = "CartPole-v1"
backend = "tensorflow"
total_steps = 1000000
net_arch = [32, 16]
wrappers = ["TimeLimit(max_episode_steps=7)"]

[env_kwargs]
sutton_barto_reward = true
"""


def read(tmp_path, content):
    path = tmp_path / "my run.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    agent = zoo.make(config=path)
    return agent.algorithm, agent.backend, agent.options


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", '"1e6"'),
        CLEAN.replace('"ppo"', '"PPO"').replace('"tensorflow"', '"TensorFlow"'),
        CLEAN.replace("total_steps", "steps").replace("net_arch", "net-arch"),
    ],
    ids=range(7),
)
def test_each_form_is_the_clean_file(tmp_path, content):
    algorithm, backend, options = read(tmp_path, content)
    assert (algorithm, backend, options.total_steps) == ("ppo", "tensorflow", 1_000_000)
    assert options == read(tmp_path, CLEAN)[2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gama = 0.9\n" + CLEAN, ": ppo has no option 'gama'. Did you mean 'gamma'?"),
        ("gamma = true\n" + CLEAN, ": gamma cannot be True"),
        (CLEAN.replace("1000000", "1.5"), ": total_steps cannot be 1.5"),
        ("steps = 5\n" + CLEAN, ": total_steps is set twice"),
        (CLEAN.replace('"ppo"', '"pop"'), ": Unknown algorithm 'pop'"),
        (CLEAN.replace('"ppo"', "ppo"), " is not valid TOML: Invalid value (at line 1"),
        (CLEAN.encode("utf-16"), " is not UTF-8 text"),
    ],
    ids=range(7),
)
def test_a_mistake_is_named_with_its_file(tmp_path, content, message):
    with pytest.raises(zoo.OptionError, match=re.escape("my run.toml" + message)):
        read(tmp_path, content)


def test_what_is_given_is_judged_with_the_preset_and_goes_over_it():
    assert zoo.make("naf", "Pendulum-v1", batch_size=1).options.batch_norm is False
    assert zoo.make("vpg", "CartPole-v1", learning_rate=1e-5).options.critic_learning_rate is None
    assert zoo.make("bdq", "CartPole-v1", branch_archs="[[8, 4]]").options.branch_archs == ((8, 4),)


@pytest.mark.parametrize(("seen", "layers"), [("channels last", ()), ("image decides", (64, 64))])
def test_only_a_lone_image_goes_without_hidden_layers(seen, layers):
    quiz = Quiz(*OBSERVATIONS[seen], *ACTIONS["discrete"])
    assert zoo.make("ppo", quiz, image_encoder="pixels").options.net_arch == layers


def test_a_written_config_reads_back(tmp_path):
    given = {"max_grad_norm": None, "env_kwargs": {"map_name": None, "reward_schedule": (1, 0, 0)}}
    options = zoo.make("ppo", "FrozenLake-v1", **given).options
    write_config(tmp_path / "a.toml", options.model_dump(mode="json"))
    assert zoo.make("ppo", "FrozenLake-v1", config=tmp_path / "a.toml").options == options
