"""A model's weights, under our names and in our layout."""

import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from zoo.envs.spaces import tree
from zoo.errors import OptionError
from zoo.sb3.inputs import Inputs
from zoo.seam import Array, Arrays, prefixed
from zoo.training.policy import Policy

Linear = tuple[Array, Array]  # a weight [in, out] and a bias [out]


class Converter:
    def __init__(self, model: Any, policy: Policy, inputs: Inputs) -> None:
        self.model, self.policy, self.inputs = model, policy, inputs
        self.theirs = {name: _array(x) for name, x in model.policy.state_dict().items()}
        self.ours: Arrays = {}
        self.own = policy.algorithm.shapes.own
        if self.own:
            inputs.check_same_for(self.own)
            self.sources, self.factors = np.arange(self.own.features), np.ones(self.own.features)
        else:
            self.sources, self.factors = inputs.columns(_order_of_features(model))

    def convert(self, algorithm: str) -> Arrays:
        """The converted arrays, with the same keys as `Policy.export`."""
        match algorithm:
            case "ppo" | "vpg":
                self._actor_critic()
            case "bdq":
                self._q_network("", "q_net")
                self._q_network("target.", "q_net_target")
            case "td3":
                for ours, theirs in (("actor", "actor"), ("target.actor", "actor_target")):
                    self._network(ours, theirs, self._linears(f"{theirs}.mu"))
                self._critics()
            case "sac":
                heads = self._linear("actor.mu"), self._linear("actor.log_std")
                weight, bias = (np.concatenate(x, axis=-1) for x in zip(*heads, strict=True))
                self._network("actor", "actor", [*self._linears("actor.latent_pi"), (weight, bias)])
                self._critics()
                if "log_alpha" in self.policy.names and self.model.log_ent_coef is not None:
                    self.ours["log_alpha"] = _array(self.model.log_ent_coef)
        for name, moments in self.policy.moments.items():
            self.ours |= prefixed(f"normalizer.{name}", self._statistics(name) or moments.state())
        return self.ours

    def _statistics(self, name: str) -> Arrays:
        if (normalizer := self.inputs.pipeline.normalizer) is None:
            return {}
        if name == "obs":
            return self.inputs.statistics() if normalizer.norm_obs else {}
        returns = normalizer.ret_rms
        found = {"mean": returns.mean, "var": returns.var, "count": round(returns.count)}
        return {key: np.array(x) for key, x in found.items()}

    def _linear(self, name: str) -> Linear:
        if f"{name}.bias" not in self.theirs:
            raise OptionError(f"The model's policy has been changed: it has no plain layer {name}.")
        return self.theirs[f"{name}.weight"].T, self.theirs[f"{name}.bias"]

    def _linears(self, sequence: str) -> list[Linear]:
        names = [x for x in self.theirs if re.fullmatch(rf"{re.escape(sequence)}\.\d+\.weight", x)]
        return [self._linear(name.removesuffix(".weight")) for name in names]

    def _dense(self, hidden: str, head: str, layers: Sequence[Linear]) -> None:
        """The first layer reads the features, and in a critic the action after them."""
        (weight, bias), count = layers[0], len(self.sources)
        if len(weight) < count:
            raise OptionError(f"The model's layers read {len(weight)} features, and ours {count}.")
        weight = np.concatenate([weight[self.sources] * self.factors[:, None], weight[count:]])
        names = [*(f"{hidden}.hidden.{i}" for i in range(len(layers) - 1)), f"{head}.head"]
        for name, layer in zip(names, [(weight, bias), *layers[1:]], strict=True):
            self.ours[f"{name}.weight"], self.ours[f"{name}.bias"] = layer

    def _encoder(self, ours: str, extractor: str) -> None:
        if self.own:
            module = self.model.policy.get_submodule(extractor)
            tensors = dict(module.named_parameters()) | dict(module.named_buffers())
            runner: Any = self.own.runner  # PyTorch's, which knows the layout of each weight
            self.ours |= prefixed(f"{ours}.own", runner.read(SimpleNamespace(tensors=tensors)))
            return
        images = self.inputs.codec.images
        for key, part in self.inputs.parts.items():
            cnn = f"{extractor}.extractors.{part.path[0]}" if part.path else extractor
            if (f"{cnn}.cnn.0.weight" in self.theirs) != (key in images):
                raise OptionError(
                    f"Only one of the model and our encoder would take "
                    f"{tree.label('observation', part.path)} for an image, so it cannot be carried."
                )
            if key in images:
                self._cnn(f"{ours}.images.{list(images).index(key)}", cnn, key)

    def _cnn(self, ours: str, theirs: str, key: str) -> None:
        """PyTorch has [out, in, H, W] kernels, and flattens channels first."""
        for index in range(3):
            kernel = self.theirs[f"{theirs}.cnn.{2 * index}.weight"].transpose(2, 3, 1, 0)
            kernel = kernel if index else kernel[:, :, self.inputs.channels(key)]
            self.ours[f"{ours}.convs.{index}.weight"] = kernel
            self.ours[f"{ours}.convs.{index}.bias"] = self.theirs[f"{theirs}.cnn.{2 * index}.bias"]
        weight, self.ours[f"{ours}.dense.bias"] = self._linear(f"{theirs}.linear.0")
        by_channel = weight.reshape(kernel.shape[-1], -1, weight.shape[1])
        self.ours[f"{ours}.dense.weight"] = by_channel.swapaxes(0, 1).reshape(weight.shape)

    def _network(self, ours: str, theirs: str, layers: Sequence[Linear]) -> None:
        self._encoder(f"{ours}.encoder", f"{theirs}.features_extractor")
        self._dense(f"{ours}.mlp", f"{ours}.mlp", layers)

    def _critics(self) -> None:
        """SB3's critics share one encoder, and each of ours starts with a copy of it."""
        for ours, theirs in (("critic", "critic"), ("target.critic", "critic_target")):
            for index in range(2):
                self._network(f"{ours}{index + 1}", theirs, self._linears(f"{theirs}.qf{index}"))

    def _q_network(self, prefix: str, theirs: str) -> None:
        self._encoder(f"{prefix}encoder", f"{theirs}.features_extractor")
        self._dense(f"{prefix}trunk", f"{prefix}advantages.0", self._linears(f"{theirs}.q_net"))

    def _actor_critic(self) -> None:
        self._encoder("encoder", "pi_features_extractor")
        head = self._linear("action_net")
        is_binary = isinstance(self.model.action_space, spaces.MultiBinary)
        if is_binary and len(head[1]) == len(self.policy.actions.branches):
            head = _as_pairs(head[0]), _as_pairs(head[1])
        self._dense("actor", "actor", [*self._linears("mlp_extractor.policy_net"), head])
        critic = [*self._linears("mlp_extractor.value_net"), self._linear("value_net")]
        self._dense("critic", "critic", critic)
        if "log_std" in self.theirs:
            self.ours["log_std"] = self.theirs["log_std"]


def _order_of_features(model: Any) -> list[tree.Path]:
    """CombinedExtractor's key order, which a saved or transposed Dict may not have kept."""
    for module in model.policy.modules():
        if hasattr(module, "extractors"):
            return [(key,) for key in module.extractors]
    return [()]


def _array(tensor: Any) -> Array:
    return np.array(tensor.detach().cpu().numpy())


def _as_pairs(x: Array) -> Array:
    """A Bernoulli's logit z is a choice between logits 0 and z."""
    return np.stack([np.zeros_like(x), x], axis=-1).reshape(*x.shape[:-1], -1)
