"""TD3: adds the target policy smoothing noise to each batch."""

from zoo.algorithms.base import Deterministic, shipped
from zoo.seam import Arrays
from zoo.settings.algorithm_options import TD3Options
from zoo.settings.streams import Streams
from zoo.specs import td3


class TD3(Deterministic[TD3Options]):
    title = "Twin delayed DDPG"
    options_type = TD3Options
    spec = td3
    learners = shipped("td3:TD3")
    search = Deterministic.search | {"target_policy_noise": (0.05, 0.3)}

    def prepare(self, batches: Arrays, streams: Streams, since: int, now: int) -> Arrays:
        noise = streams["target noise"].standard_normal(batches["continuous"].shape)
        return batches | {"noise": self.options.target_policy_noise * noise}

    def report(self, means: dict[str, float]) -> dict[str, float]:
        return over_actor_steps(means)


def over_actor_steps(means: dict[str, float], *more: str) -> dict[str, float]:
    """Average the actor's metrics, and those in `more`, over only the steps that updated the actor.

    They are reported as 0 on the steps that a delayed actor skips.
    """
    share = means.pop("actor_steps")
    for key in means.keys() & {"actor_loss", "actor_grad_norm", *more}:
        means[key] = means[key] / share if share else float("nan")
    return means
