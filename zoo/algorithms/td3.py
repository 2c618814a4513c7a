"""TD3: its options and weights, and the noise that smooths its target."""

from zoo.algorithms import layout
from zoo.algorithms.base import Deterministic, shipped
from zoo.seam import Arrays
from zoo.settings.options import (
    Activation,
    Count,
    DeterministicOptions,
    Real,
    Widths,
    changed,
    option,
)
from zoo.settings.streams import Streams
from zoo.specs import td3


class TD3Options(DeterministicOptions):
    policy_delay: Count = option(2, "critic steps for each actor and target step", ge=1)
    target_policy_noise: Real = option(0.2, "deviation of the noise on the target action", ge=0)
    target_noise_clip: Real = option(0.5, "bound on that noise", ge=0)

    net_arch: Widths = changed(DeterministicOptions, "net_arch", (256, 256))
    activation: Activation = changed(DeterministicOptions, "activation", "relu")


class TD3(Deterministic[TD3Options]):
    title = "Twin delayed DDPG"
    options_type = TD3Options
    spec = td3
    learners = shipped("td3:TD3")
    search = Deterministic.search | {"target_policy_noise": (0.05, 0.3)}
    acting = ("actor.",)

    def layout(self) -> layout.Layout:
        shapes, widths, scale = self.shapes, self.options.net_arch, self.options.head_scale
        weights = layout.encoder("actor.encoder", shapes)
        weights |= layout.mlp("actor.mlp", shapes.features, widths, shapes.continuous, scale)
        for critic in ("critic1", "critic2"):
            weights |= layout.encoder(critic + ".encoder", shapes)
            weights |= layout.mlp(critic + ".mlp", shapes.features + shapes.continuous, widths, 1)
        return weights

    def prepare(self, batches: Arrays, streams: Streams, since: int, now: int) -> Arrays:
        noise = streams["target noise"].standard_normal(batches["continuous"].shape)
        return batches | {"noise": self.options.target_policy_noise * noise}

    def report(self, means: dict[str, float]) -> dict[str, float]:
        """The actor's metrics are 0 on the steps that it sits out."""
        share = means.pop("actor_steps")
        for key in ("actor_loss", "actor_grad_norm"):
            means[key] = means[key] / share if share else float("nan")
        return means
