"""What the references share: running a network, the regression loss, and the ends of episodes."""

from abc import ABC, abstractmethod
from types import SimpleNamespace

import numpy as np

from zoo.check.catalogue import CATALOGUE, Departures
from zoo.check.port_side.design import Trial
from zoo.check.port_side.layouts import unflatten
from zoo.check.reference import calculus
from zoo.check.reference.optimizer import Optimizer
from zoo.seam import Array, Arrays

NONE_ON = dict.fromkeys(CATALOGUE)


class Reference(ABC):
    """`options` has the trial's settings, and each departure: None, True, or its number."""

    def __init__(self, trial: Trial, departures: Departures) -> None:
        o = self.options = SimpleNamespace(**(NONE_ON | trial.settings | departures))
        self.shapes, self.weights = trial.shapes, dict(trial.weights)
        self.optimizer = Optimizer(o, trial.shapes)
        self.updates = self.steps = 0
        self.seen: dict[str, list[Array]] | None = None  # a dictionary here collects what is noted
        if o.relu_activation or o.tanh_activation:
            o.activation = "relu" if o.relu_activation else "tanh"
        if o.approximate_gelu and o.activation == "gelu":
            o.activation = "tanh_gelu"

    def update(self, weights: Arrays, batch: Arrays) -> Arrays:
        """The weights after one update from these. The optimiser's state carries over."""
        self.weights = dict(weights)
        self.updates += 1
        if self.options.optimizer_reset:
            self.optimizer.state.clear()
        self.learn(batch)
        return self.weights

    @abstractmethod
    def learn(self, batch: Arrays) -> None: ...

    @abstractmethod
    def gradients(self, batch: Arrays) -> Arrays:
        """The unclipped gradient of each trained network, at the current weights."""

    def outputs(self, batch: Arrays) -> Arrays:
        """What the networks give for the batch's observations."""
        names = [name for name in ("actor", "critic", "q") if name in self.shapes]
        return {name: self.run(name, batch["obs"])[0] for name in names}

    def advantages(self, batch: Arrays) -> Arrays:
        return {}

    def run(self, name: str, x: Array) -> tuple[Array, calculus.Backward]:
        layers = unflatten(self.weights[name], self.shapes[name])
        return calculus.mlp(layers, x, self.options.activation, head=not name.endswith("trunk"))

    def note(self, quantity: str, values: Array, where: Array | bool = True) -> None:
        if self.seen is not None:
            chosen = values.real[np.broadcast_to(where, values.shape)]
            self.seen.setdefault(quantity, []).append(chosen)

    def descend(self, gradients: Arrays) -> None:
        self.steps += 1
        self.weights |= self.optimizer.step(self.weights, gradients)

    def reward(self, batch: Arrays) -> Array:
        o, reward = self.options, batch["reward"]
        if o.reward_clip:
            reward = reward.clip(-o.reward_clip, o.reward_clip)
        return reward * (o.reward_scale or 1.0)

    def terminal(self, batch: Arrays) -> Array:
        """The mask of steps that do not bootstrap from the next state."""
        o, terminated, truncated = self.options, batch["terminated"], batch["truncated"]
        if o.truncation_is_terminal:
            return terminated | truncated
        if o.time_limit_hides_termination:
            return terminated & ~truncated
        return np.zeros_like(terminated) if o.termination_ignored else terminated

    def error(self, prediction: Array, target: Array) -> Array:
        """Each sample's share of mean((prediction - target)^2)."""
        o = self.options
        self.note("value targets", target)
        if o.broadcast_value_loss:
            loss = self._penalty(prediction[..., :, None] - target[..., None, :]).mean(axis=-1)
        else:
            loss = self._penalty(prediction - target)
        if o.half_value_loss:
            loss = 0.5 * loss
        return loss if o.summed_value_loss else loss / loss.shape[-1]

    def _penalty(self, error: Array) -> Array:
        if delta := self.options.huber_loss:
            size = error * np.sign(error.real)
            return np.where(size.real < delta, 0.5 * error * error, delta * (size - 0.5 * delta))
        return error * error


class OffPolicy(Reference):
    """Adds the TD target and the target network updates."""

    def next_obs(self, batch: Arrays) -> Array:
        return batch["obs" if self.options.current_state_in_target else "next_obs"]

    @property
    def target(self) -> str:
        """The prefix of the networks that value the next state."""
        o = self.options
        return "" if o.online_network_in_target or o.gradient_through_target else "target_"

    def td_target(self, batch: Arrays, next_value: Array) -> Array:
        """y = r + gamma (1 - terminated) V'(s')."""
        discount = self.options.gamma * ~self.terminal(batch)
        if self.options.discount_added:
            return self.reward(batch) + discount + next_value
        return self.reward(batch) + discount * next_value

    def td_loss(self, batch: Arrays, q: Array, y: Array) -> Array:
        return self.error(q, y) * (1.0 if self.options.no_importance_weights else batch["weight"])

    def due(self, interval: int) -> bool:
        """Whether this is one of every `interval` updates."""
        count = self.updates - 1 if self.options.counter_from_zero else self.updates
        return count % interval == 0

    def move_targets(self, tau: float) -> None:
        o = self.options
        if o.polyak_reversed:
            tau = 1 - tau
        for name, target in self.weights.items():
            frozen = o.frozen_targets or (
                (o.frozen_target_actor and name == "target_actor")
                or (o.frozen_target_statistics and name == "target_statistics")
            )
            if name.startswith("target_") and not frozen:
                online = self.weights[name.removeprefix("target_")]
                self.weights[name] = target + tau * (online - target)
