"""A feature extractor written for Stable-Baselines3."""

from gymnasium.spaces import Box
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn


class DeepSet(BaseFeaturesExtractor):
    def __init__(self, observation_space: Box, features_dim: int = 32) -> None:
        super().__init__(observation_space, features_dim)
        self.each = nn.Sequential(nn.Linear(observation_space.shape[1], features_dim), nn.ReLU())

    def forward(self, observations: Tensor) -> Tensor:
        return self.each(observations).amax(dim=1)
