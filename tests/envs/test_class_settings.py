"""Settings that a program puts on its environment's class reach the copies in other processes."""

import pickle

from tests.envs.tiny import Walk, make
from zoo.envs.class_settings import ClassSettings


class Leaky(Walk):
    leak, made = 0.1, 0

    def __init__(self):
        super().__init__()
        Leaky.made += 1


def test_a_subprocess_gets_the_present_value(monkeypatch):
    monkeypatch.setattr(Leaky, "leak", 0.5)
    with make("vpg", Leaky, n_envs=1, vec_env="subprocess") as agent:
        assert agent.envs.get_attr("leak") == [0.5]


def test_what_the_class_keeps_for_itself_is_not_carried(monkeypatch):
    monkeypatch.setattr(Leaky, "made", 7)
    sent = pickle.dumps(ClassSettings())
    monkeypatch.setattr(Leaky, "made", 0)
    pickle.loads(sent)
    assert Leaky.made == 0
