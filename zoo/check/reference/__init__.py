"""Each algorithm's update in NumPy, with a switch for every departure in the catalogue.

With no departure on, these are the updates of `zoo.specs`, and a test holds them to that.
"""

from zoo.check.reference.base import Reference
from zoo.check.reference.on_policy import PPO, VPG
from zoo.check.reference.q_learning import BDQ, DQN, NAF
from zoo.check.reference.twin_critics import SAC, TD3

REFERENCES: dict[str, type[Reference]] = {
    "vpg": VPG,
    "ppo": PPO,
    "dqn": DQN,
    "bdq": BDQ,
    "naf": NAF,
    "td3": TD3,
    "sac": SAC,
}
