"""Options that belong to another algorithm, or that need another option."""

import pytest

import zoo


def test_an_option_of_other_algorithms_names_them():
    with pytest.raises(zoo.OptionError, match=r"crossq has no option 'tau'. Only .*td3.* can take"):
        zoo.make("crossq", "Pendulum-v1", tau=0.01)


@pytest.mark.parametrize("name", ["memory_size", "sequence_length"])
def test_a_memory_option_without_memory_is_named(name):
    with pytest.warns(zoo.ZooWarning, match=f"{name} has no effect without memory"):
        zoo.make("ppo", "CartPole-v1", **{name: 16})
