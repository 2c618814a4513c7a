"""DQN, Branching DQN and NAF. Compare zoo/specs/bdq.py and naf.py."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from zoo.check.reference.base import OffPolicy
from zoo.check.reference.calculus import slopes
from zoo.seam import Array, Arrays

Backward = Callable[[Array], Arrays]  # d outputs -> the gradient of each network


class QLearning(OffPolicy):
    """One loss, of the network's outputs for s and a target network's for s'."""

    @abstractmethod
    def forward(
        self, obs: Array, prefix: str = "", training: bool = False
    ) -> tuple[Array, Backward]:
        """The outputs [B, K] of the networks whose names have this prefix."""

    @abstractmethod
    def loss(self, batch: Arrays) -> Callable[[Array, Array], Array]:
        """Each sample's loss, as a function of the two outputs."""

    def outputs(self, batch: Arrays) -> Arrays:
        return {"q": self.forward(batch["obs"])[0]} if "q" in self.shapes else {}

    def gradients(self, batch: Arrays) -> Arrays:
        now, backward = self.forward(batch["obs"], training=True)
        later, through_target = self.forward(self.next_obs(batch), self.target)
        loss = self.loss(batch)
        gradients = backward(slopes(lambda x: loss(x, later), now))
        if self.options.gradient_through_target:
            leak = through_target(slopes(lambda x: loss(now, x), later))
            return {name: g + leak[name] for name, g in gradients.items()}
        return gradients


class DQN(QLearning):
    """Double DQN with a plain head: Branching DQN's update, with one branch and no streams."""

    @property
    def branches(self) -> list[slice]:
        return [slice(0, self.options.action_size)]

    def forward(
        self, obs: Array, prefix: str = "", training: bool = False
    ) -> tuple[Array, Backward]:
        q, backward = self.run(prefix + "q", obs)
        return q, lambda d: {"q": backward(d)[0]}

    def loss(self, batch: Arrays) -> Callable[[Array, Array], Array]:
        o, branches, rows = self.options, self.branches, np.arange(len(batch["obs"]))
        chooser = self.forward(self.next_obs(batch), "target_" if o.no_double_q else "")[0]
        greedy = [x.start + chooser[:, x].argmax(axis=1) for x in branches]
        taken = batch["action"].reshape(len(rows), -1).T + [[x.start] for x in branches]

        def loss(q: Array, next_q: Array) -> Array:
            values = np.stack([next_q[..., rows, action] for action in greedy])
            if not o.target_per_branch:
                shared = values.max(axis=0) if o.best_branch_target else values.mean(axis=0)
                values = np.stack([shared] * len(branches))
            total = sum(
                self.td_loss(batch, q[..., rows, action], self.td_target(batch, value))
                for action, value in zip(taken, values, strict=True)
            )
            if o.loss_averaged_over_actions:
                total = total / max(x.stop - x.start for x in branches)
            return np.asarray(total if o.summed_branch_losses else total / len(branches))

        return loss

    def learn(self, batch: Arrays) -> None:
        o, share = self.options, self.options.blended_copy or 1.0
        copy = self.due(o.target_update_interval) and not o.polyak_target
        if copy and not (o.copy_after_step or o.copy_after_target):
            self.move_targets(share)
        gradients = self.gradients(batch)
        if copy and o.copy_after_target:
            self.move_targets(share)
        self.descend(gradients)
        if o.polyak_target:
            self.move_targets(o.polyak_target)
        elif copy and o.copy_after_step:
            self.move_targets(share)


class BDQ(DQN):
    @property
    def branches(self) -> list[slice]:
        sizes = self.options.branches
        return [slice(sum(sizes[:d]), sum(sizes[: d + 1])) for d in range(len(sizes))]

    def baseline(self, a: Array) -> Array:
        """The weights [B, size] of the advantages in what is subtracted from them."""
        o = self.options
        if o.advantages_less_maximum:
            return (a == a.max(axis=1, keepdims=True)).astype(float)
        if o.no_dueling_baseline:
            return np.zeros_like(a)
        return np.full_like(a, 1 / (max(o.branches) if o.padding_in_branch_mean else a.shape[1]))

    def forward(
        self, obs: Array, prefix: str = "", training: bool = False
    ) -> tuple[Array, Backward]:
        o = self.options

        def total(x: Array) -> Array:
            rows = x.sum(axis=1, keepdims=True)
            return rows.mean(keepdims=True) if o.dueling_mean_over_batch else rows

        trunk, through_trunk = self.run(prefix + "trunk", obs)
        value, through_value = self.run(prefix + "value", trunk)
        streams = [self.run(f"{prefix}advantage{d}", trunk) for d in range(len(o.branches))]
        q = np.hstack([value + a - total(self.baseline(a) * a) for a, _ in streams])

        def backward(d_q: Array) -> Arrays:
            gradients = {}
            gradients["value"], d_trunk = through_value(d_q.sum(axis=1, keepdims=True))
            for d, branch in enumerate(self.branches):
                a, through_stream = streams[d]
                d_a = d_q[:, branch] - self.baseline(a) * total(d_q[:, branch])
                gradients[f"advantage{d}"], more = through_stream(d_a)
                d_trunk = d_trunk + more
            scale = 1.0 if o.no_trunk_rescaling else 1 / (len(streams) + 1)
            return gradients | {"trunk": scale * through_trunk(d_trunk)[0]}

        return q, backward


class NAF(QLearning):
    """The outputs are V, the mean before its tanh, and the D * D entries that give L."""

    def forward(
        self, obs: Array, prefix: str = "", training: bool = False
    ) -> tuple[Array, Backward]:
        if not self.options.batch_norm:
            head, backward = self.run(prefix + "q", obs)
            return head, lambda d: {"q": backward(d)[0]}
        running = self.weights[prefix + "statistics"].reshape(2, -1)
        mean, variance = (obs.mean(axis=0), obs.var(axis=0)) if training else running
        scale, shift = self.weights[prefix + "norm"].reshape(2, -1)
        standard = (obs - mean) / np.sqrt(variance + self.options.norm_eps)
        head, backward = self.run(prefix + "q", standard * scale + shift)

        def through_norm(d_head: Array) -> Arrays:
            gradient, d = backward(d_head)
            return {"q": gradient, "norm": np.hstack([d * standard, d]).sum(axis=0)}

        return head, through_norm

    def loss(self, batch: Arrays) -> Callable[[Array, Array], Array]:
        o, size = self.options, self.options.action_size

        def loss(head: Array, next_head: Array) -> Array:
            mean = head[..., 1 : 1 + size]
            offset = batch["action"] - (mean if o.unbounded_mean else np.tanh(mean))
            square = head[..., 1 + size :].reshape(*head.shape[:-1], size, size)
            lower = np.eye(size) * (square if o.diagonal_not_exponentiated else np.exp(square))
            if not o.diagonal_precision:
                lower = lower + np.tri(size, k=-1) * square
            product = "...ij,...j->...i" if o.transposed_factor else "...ij,...i->...j"
            distance = (np.einsum(product, lower, offset) ** 2).sum(axis=-1)
            q = head[..., 0] - (1.0 if o.advantage_not_halved else 0.5) * distance
            return self.td_loss(batch, q, self.td_target(batch, next_head[..., 0]))

        return loss

    def learn(self, batch: Arrays) -> None:
        o, obs = self.options, batch["obs"]
        self.descend(self.gradients(batch))
        if o.batch_norm:
            variance = obs.var(axis=0, ddof=0 if o.biased_running_variance else 1)
            seen, old = np.hstack([obs.mean(axis=0), variance]), self.weights["statistics"]
            self.weights["statistics"] = old + o.norm_momentum * (seen - old)
        self.move_targets(o.tau)
