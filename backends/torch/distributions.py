"""Independent categorical branches times a diagonal Gaussian."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from backends.torch.engine.runtime import Tensors

LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)


def split(scores: Tensor, branches: Sequence[int]) -> Sequence[Tensor]:
    """[B, sum(branches)] -> one [B, size] per branch."""
    return [scores] if len(branches) == 1 else scores.split(list(branches), dim=1)


def forbid(scores: Tensor, obs: Tensors) -> Tensor:
    """Set the scores of masked actions to -inf."""
    return torch.where(obs["mask"], scores, -math.inf) if "mask" in obs else scores


def pick(scores: Tensor, index: Tensor) -> Tensor:
    """scores[b, index[b]]."""
    return scores.gather(1, index[:, None])[:, 0]


def log_prob(outputs: Tensors, action: Tensors, branches: Sequence[int]) -> Tensor:
    """The joint log-probability [B]."""
    terms = []
    if "logits" in outputs:
        for d, logits in enumerate(split(outputs["logits"], branches)):
            terms.append(pick(torch.log_softmax(logits, dim=1), action["discrete"][:, d]))
    if "mean" in outputs:
        z = (action["continuous"] - outputs["mean"]) / outputs["std"]
        terms.append((-0.5 * z.square() - outputs["std"].log() - LOG_SQRT_2PI).sum(dim=1))
    return sum(terms[1:], terms[0])


def entropy(outputs: Tensors, branches: Sequence[int]) -> Tensor:
    """The joint entropy [B], with 0 log 0 = 0."""
    terms = []
    if "logits" in outputs:
        for logits in split(outputs["logits"], branches):
            log_p = torch.log_softmax(logits, dim=1)
            terms.append(-(log_p.exp() * torch.where(log_p.isinf(), 0.0, log_p)).sum(dim=1))
    if "mean" in outputs:
        terms.append((0.5 + LOG_SQRT_2PI + outputs["std"].log()).sum(dim=1))
    return sum(terms[1:], terms[0])


def squashed_sample(outputs: Tensors, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(mean + std noise), and its log-density [B]. Both carry a gradient."""
    u = outputs["mean"] + outputs["std"] * noise
    gaussian = -0.5 * noise.square() - outputs["std"].log() - LOG_SQRT_2PI
    squashing = 2.0 * (math.log(2.0) - u - F.softplus(-2.0 * u, threshold=40.0))
    return torch.tanh(u), (gaussian - squashing).sum(dim=1)
