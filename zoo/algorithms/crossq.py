"""CrossQ acts and draws its noise as SAC does, and delays its actor as TD3 does."""

from zoo.algorithms.base import shipped
from zoo.algorithms.sac import Soft
from zoo.algorithms.td3 import over_actor_steps
from zoo.settings.algorithm_options import CrossQOptions
from zoo.specs import crossq


class CrossQ(Soft):
    title = "SAC with no target networks"
    options_type = CrossQOptions
    spec = crossq
    learners = shipped("crossq:CrossQ")
    search = Soft.search | {"policy_delay": [1, 2, 3], "adam_beta1": [0.5, 0.9]}

    def report(self, means: dict[str, float]) -> dict[str, float]:
        return over_actor_steps(means, "alpha", "alpha_loss", "entropy")
