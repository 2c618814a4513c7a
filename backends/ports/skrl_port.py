"""skrl 2's PyTorch agents, for `zoo check`. In skrl the user writes the networks."""

from typing import Any
from unittest import mock

import torch
from skrl.agents.torch import a2c, dqn, ppo, sac, td3
from skrl.memories.torch import RandomMemory
from skrl.models.torch import CategoricalMixin, DeterministicMixin, GaussianMixin, Model
from skrl.resources.noises.torch import GaussianNoise
from torch import nn

torch.set_num_threads(1)
CLOCK = {"timestep": 1, "timesteps": 1000}
DRAW = "torch.distributions.normal._standard_normal"


class Network(Model):
    def __init__(self, setup: Any, outputs: int, inputs: int = 0) -> None:
        spaces = {"observation_space": setup.observation_space, "action_space": setup.action_space}
        Model.__init__(self, **spaces, device="cpu")
        self.net, inputs = nn.Sequential(), inputs or setup.obs_size
        for width in setup.hidden:
            self.net.extend([nn.Linear(inputs, width), nn.Tanh()])
            inputs = width
        self.net.append(nn.Linear(inputs, outputs))

    def compute(self, inputs: Any, role: str = "") -> Any:
        return self.net(inputs["observations"]), {}


class Deterministic(DeterministicMixin, Network):
    def __init__(self, setup: Any, outputs: int, inputs: int = 0) -> None:
        Network.__init__(self, setup, outputs, inputs)
        DeterministicMixin.__init__(self)


class Critic(Deterministic):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup, 1, setup.obs_size + setup.action_size)

    def compute(self, inputs: Any, role: str = "") -> Any:
        return self.net(torch.cat([inputs["observations"], inputs["taken_actions"]], dim=1)), {}


class Categorical(CategoricalMixin, Network):
    def __init__(self, setup: Any) -> None:
        Network.__init__(self, setup, setup.action_size)
        CategoricalMixin.__init__(self)


class Gaussian(GaussianMixin, Network):
    def __init__(self, setup: Any) -> None:
        Network.__init__(self, setup, setup.action_size)
        GaussianMixin.__init__(self)
        self.log_std = nn.Parameter(torch.zeros(setup.action_size))

    def compute(self, inputs: Any, role: str = "") -> Any:
        return self.net(inputs["observations"]), {"log_std": self.log_std}


class StateDependentGaussian(GaussianMixin, Network):
    def __init__(self, setup: Any) -> None:
        Network.__init__(self, setup, 2 * setup.action_size)
        GaussianMixin.__init__(self)

    def compute(self, inputs: Any, role: str = "") -> Any:
        mean, log_std = self.net(inputs["observations"]).chunk(2, dim=1)
        return mean, {"log_std": log_std}


def build(kind: Any, setup: Any, models: Any, memory: tuple[int, int], **cfg: Any) -> Any:
    cfg |= {"learning_rate": setup.learning_rate, "discount_factor": setup.gamma}
    agent = kind(
        models=models,
        memory=RandomMemory(memory_size=memory[0], num_envs=memory[1], device="cpu"),
        observation_space=setup.observation_space,
        action_space=setup.action_space,
        device="cpu",
        cfg=cfg | {"experiment": {"write_interval": 0, "checkpoint_interval": 0}},
    )
    agent.init()
    agent.enable_training_mode(True)
    for part in vars(agent).values():
        if isinstance(part, torch.optim.Adam):
            part.param_groups[0]["eps"] = setup.adam_eps  # skrl has no such option
    return agent


def record(agent: Any, batch: Any, step: Any) -> None:
    """Give the agent one step of every environment, as skrl's trainers do."""
    names = {"observations": "obs", "next_observations": "next_obs", "actions": "action"}
    names |= {"rewards": "reward", "terminated": "terminated", "truncated": "truncated"}
    fields = {
        theirs: torch.as_tensor(batch[ours][step]).reshape(agent.memory.num_envs, -1)
        for theirs, ours in names.items()
    }
    agent.record_transition(**fields, states=None, next_states=None, infos={}, **CLOCK)


class VPG:
    def __init__(self, setup: Any, kind: Any = a2c.A2C, **cfg: Any) -> None:
        policy = Categorical(setup) if setup.discrete else Gaussian(setup)
        models = {"policy": policy, "value": Deterministic(setup, 1)}
        cfg |= {"rollouts": setup.n_steps, "gae_lambda": setup.gae_lambda}
        cfg |= {"grad_norm_clip": setup.max_grad_norm, "entropy_loss_scale": setup.ent_coef}
        self.agent = build(kind, setup, models, (setup.n_steps, setup.n_envs), **cfg)
        log_std = getattr(policy, "log_std", None)
        self.networks = {"actor": policy.net, "critic": models["value"], "log_std": log_std}

    def update(self, batch: Any) -> None:
        for step, action in enumerate(torch.as_tensor(batch.action)):
            with (
                torch.no_grad(),
                mock.patch("torch.distributions.Categorical.sample", return_value=action),
                mock.patch("torch.distributions.Normal.rsample", return_value=action),
            ):
                self.agent.act(torch.as_tensor(batch.obs[step]), None, **CLOCK)
                record(self.agent, batch, step)
            with mock.patch("torch.randperm", side_effect=torch.as_tensor(batch.order)):
                self.agent.post_interaction(**CLOCK)


class PPO(VPG):
    def __init__(self, setup: Any) -> None:
        super().__init__(
            setup,
            ppo.PPO,
            learning_epochs=setup.n_epochs,
            mini_batches=setup.n_steps * setup.n_envs // setup.batch_size,
            ratio_clip=setup.clip_range,
            value_loss_scale=setup.vf_coef,
            kl_threshold=setup.target_kl or 0.0,
        )


class OffPolicy:
    """Each transition has its own environment, so an update is one step of skrl's trainer."""

    def __init__(self, setup: Any, kind: Any, models: Any, **cfg: Any) -> None:
        size = setup.batch_size
        self.agent = build(kind, setup, models, (1, size), batch_size=size, **cfg)
        self.networks = {
            name.replace("policy", "actor").replace("critic_", "critic").replace("_network", ""): x
            for name, x in models.items()
        }

    def update(self, batch: Any) -> None:
        record(self.agent, batch, slice(None))
        with mock.patch("torch.randperm", return_value=torch.arange(len(batch.obs))):
            self.agent.post_interaction(**CLOCK)


class DQN(OffPolicy):
    def __init__(self, setup: Any) -> None:
        models = {
            x: Deterministic(setup, setup.action_size) for x in ("q_network", "target_q_network")
        }
        super().__init__(
            setup, dqn.DQN, models, target_update_interval=setup.target_update_interval
        )


def critics(setup: Any) -> dict[str, Any]:
    return {
        x: Critic(setup) for x in ("critic_1", "critic_2", "target_critic_1", "target_critic_2")
    }


class TD3(OffPolicy):
    def __init__(self, setup: Any) -> None:
        actors = {x: Deterministic(setup, setup.action_size) for x in ("policy", "target_policy")}
        for actor in actors.values():
            actor.net.append(nn.Tanh())
        self.deviation = setup.target_policy_noise
        super().__init__(
            setup,
            td3.TD3,
            actors | critics(setup),
            polyak=setup.tau,
            grad_norm_clip=setup.max_grad_norm,
            policy_delay=setup.policy_delay,
            smooth_regularization_noise=GaussianNoise,
            smooth_regularization_noise_kwargs={"mean": 0.0, "std": 1.0, "device": "cpu"},
            smooth_regularization_clip=setup.target_noise_clip,
        )

    def update(self, batch: Any) -> None:
        noise = self.deviation * torch.as_tensor(batch.noise)
        with mock.patch.object(GaussianNoise, "sample", return_value=noise):
            super().update(batch)


class SAC(OffPolicy):
    def __init__(self, setup: Any) -> None:
        super().__init__(
            setup,
            sac.SAC,
            {"policy": StateDependentGaussian(setup)} | critics(setup),
            polyak=setup.tau,
            grad_norm_clip=setup.max_grad_norm,
            target_entropy=setup.target_entropy,
        )
        self.networks["log_alpha"] = self.agent.log_entropy_coefficient

    def update(self, batch: Any) -> None:
        # skrl caches alpha, and the cached value is stale once the check has set the weights.
        self.agent._entropy_coefficient = self.agent.log_entropy_coefficient.detach().exp()
        with mock.patch(DRAW, side_effect=map(torch.as_tensor, (batch.next_noise, batch.noise))):
            super().update(batch)
