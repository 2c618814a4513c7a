"""Tianshou 2, for `zoo check`."""

from typing import Any
from unittest import mock

import torch
from tianshou import algorithm
from tianshou.algorithm.modelfree import bdqn, ddpg, dqn, reinforce, sac
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, ReplayBuffer, VectorReplayBuffer
from tianshou.utils.net import continuous, discrete
from tianshou.utils.net.common import BranchingNet, Net
from tianshou.utils.torch_utils import policy_within_training_step
from torch.distributions import Categorical, Independent, Normal

torch.set_num_threads(1)


def body(setup: Any, **given: Any) -> Any:
    return Net(
        state_shape=setup.obs_size, hidden_sizes=setup.hidden, activation=torch.nn.Tanh, **given
    )


def adam(setup: Any) -> Any:
    return AdamOptimizerFactory(lr=setup.learning_rate, eps=setup.adam_eps)


def row(batch: Any, index: int) -> Any:
    names = {"act": "action", "rew": "reward", "obs_next": "next_obs"}
    names |= {name: name for name in ("obs", "terminated", "truncated")}
    return Batch({theirs: batch[ours][index] for theirs, ours in names.items()})


class VPG:
    def __init__(self, setup: Any, kind: Any = algorithm.A2C, **given: Any) -> None:
        parts = {"preprocess_net": body(setup), "action_shape": setup.action_size}
        actor: Any
        if setup.discrete:
            actor = discrete.DiscreteActor(**parts, softmax_output=False)
            self.networks = {"actor": actor}
        else:
            actor = continuous.ContinuousActorProbabilistic(**parts, unbounded=True)
            self.networks = {"actor": [actor.preprocess, actor.mu], "log_std": actor.sigma_param}
        critic = self.networks["critic"] = continuous.ContinuousCritic(preprocess_net=body(setup))

        def distribution(head: Any) -> Any:
            return Categorical(logits=head) if setup.discrete else Independent(Normal(*head), 1)

        policy = reinforce.ProbabilisticActorPolicy(
            actor=actor, dist_fn=distribution, action_space=setup.action_space, action_scaling=False
        )
        names = "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm"
        given |= {name: setup[name] for name in names}
        self.algorithm = kind(policy=policy, critic=critic, optim=adam(setup), **given)
        self.batch_size, self.epochs = setup.batch_size, 1

    def update(self, batch: Any) -> None:
        steps, copies = batch.reward.shape
        buffer = VectorReplayBuffer(steps * copies, copies)
        for step in range(steps):
            buffer.add(row(batch, step))
        orders = batch.order % copies * steps + batch.order // copies  # its rows are env-major
        with (
            policy_within_training_step(self.algorithm.policy),
            mock.patch("numpy.random.permutation", side_effect=list(orders)),
        ):
            self.algorithm.update(buffer, self.batch_size, self.epochs)


class PPO(VPG):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup, algorithm.PPO, eps_clip=setup.clip_range)
        self.epochs = setup.n_epochs


class OffPolicy:
    algorithm: Any

    def update(self, batch: Any) -> None:
        buffer = ReplayBuffer(len(batch.obs))
        for index in range(len(batch.obs)):
            buffer.add(row(batch, index))
        drawn, indices = buffer.sample(0)  # every row, in order
        drawn.weight = batch.weight  # importance weights, as its prioritised buffer adds them
        with (
            policy_within_training_step(self.algorithm.policy),
            mock.patch.object(ReplayBuffer, "sample", return_value=(drawn, indices)),
        ):
            self.algorithm.update(buffer, len(indices))


def q_learning(kind: Any, policy: Any, setup: Any) -> Any:
    interval = setup.target_update_interval
    return kind(policy=policy, optim=adam(setup), gamma=setup.gamma, target_update_freq=interval)


class DQN(OffPolicy):
    def __init__(self, setup: Any) -> None:
        model = body(setup, action_shape=setup.action_size)
        policy = dqn.DiscreteQLearningPolicy(model=model, action_space=setup.action_space)
        self.algorithm = q_learning(algorithm.DQN, policy, setup)
        self.networks = {"q": model, "target_q": self.algorithm.model_old}


class BDQ(OffPolicy):
    fixed = {"branches": (3, 3)}  # Tianshou needs branches of equal size

    def __init__(self, setup: Any) -> None:
        model = BranchingNet(
            state_shape=setup.obs_size,
            num_branches=len(setup.branches),
            action_per_branch=setup.branches[0],
            common_hidden_sizes=list(setup.hidden),
            value_hidden_sizes=list(setup.stream_hidden),
            action_hidden_sizes=list(setup.stream_hidden),
            activation=torch.nn.Tanh,
        )
        policy = bdqn.BDQNPolicy(model=model, action_space=setup.action_space)
        self.algorithm = q_learning(algorithm.BDQN, policy, setup)
        self.networks: dict[str, Any] = {}
        for prefix, net in {"": model, "target_": self.algorithm.model_old.module}.items():
            self.networks |= {f"{prefix}trunk": net.common, f"{prefix}value": net.value}
            self.networks |= {f"{prefix}advantage{d}": x for d, x in enumerate(net.branches)}


class TwinCritics(OffPolicy):
    def __init__(self, setup: Any, kind: Any, policy: Any, **given: Any) -> None:
        trunk = body(setup, action_shape=setup.action_size, concat=True)
        built = self.algorithm = kind(
            policy=policy,
            policy_optim=adam(setup),
            critic=continuous.ContinuousCritic(preprocess_net=trunk),
            critic_optim=adam(setup),
            tau=setup.tau,
            gamma=setup.gamma,
            **given,
        )
        self.networks = {"actor": policy.actor, "critic1": built.critic, "critic2": built.critic2}
        self.networks |= {"target_critic1": built.critic_old, "target_critic2": built.critic2_old}


class TD3(TwinCritics):
    def __init__(self, setup: Any) -> None:
        actor = continuous.ContinuousActorDeterministic(
            preprocess_net=body(setup), action_shape=setup.action_size
        )
        super().__init__(
            setup,
            algorithm.TD3,
            ddpg.ContinuousDeterministicPolicy(actor=actor, action_space=setup.action_space),
            policy_noise=setup.target_policy_noise,
            noise_clip=setup.target_noise_clip,
            update_actor_freq=setup.policy_delay,
        )
        self.networks["target_actor"] = self.algorithm.actor_old

    def update(self, batch: Any) -> None:
        with mock.patch("torch.randn", return_value=torch.as_tensor(batch.noise)):
            super().update(batch)


class SAC(TwinCritics):
    def __init__(self, setup: Any) -> None:
        actor = continuous.ContinuousActorProbabilistic(
            preprocess_net=body(setup),
            action_shape=setup.action_size,
            unbounded=True,
            conditioned_sigma=True,
        )
        policy = sac.SACPolicy(actor=actor, action_space=setup.action_space)
        alpha = sac.AutoAlpha(setup.target_entropy, 0.0, adam(setup))
        super().__init__(setup, algorithm.SAC, policy, alpha=alpha)
        self.networks["log_alpha"] = alpha

    def update(self, batch: Any) -> None:
        draws = map(torch.as_tensor, (batch.next_noise, batch.noise))
        with mock.patch("torch.distributions.normal._standard_normal", side_effect=draws):
            super().update(batch)
