"""Encoders as a user of PyTorch would write them. own_keras.py has their twins."""

import torch
import torch.nn.functional as F
from torch import nn


class Pooled(nn.Module):
    """Batch norm, dropout, a frozen layer, a detached one, an unused one, and odd buffers."""

    def __init__(self, observation_space, width=8, rate=0.25):
        super().__init__()
        self.frozen = nn.Linear(observation_space.shape[-1], width).requires_grad_(False)
        self.detached = nn.Linear(width, width)
        self.each = nn.Sequential(nn.Sequential(nn.LazyLinear(width), nn.Tanh()), nn.Dropout(rate))
        self.norm = nn.BatchNorm1d(width)
        self.unused = nn.Linear(2, 2)
        self.register_buffer("floor", torch.full((width,), -torch.inf))

    def forward(self, items):
        with torch.no_grad():
            items = self.detached(self.frozen(items))
        return torch.maximum(self.norm(self.each(items).mean(dim=1)), self.floor)


class Rich(nn.Module):
    """The usual layers, declared in another order than they are used."""

    def __init__(self, observation_space, fault=None):
        super().__init__()
        self.out = nn.Linear(6, 6)
        self.conv = nn.Conv2d(observation_space["image"].shape[0], 2, 8, 8)
        self.batch = nn.BatchNorm2d(2)
        self.leaky = nn.LeakyReLU(0.1)
        self.see = nn.Linear(32, 6)
        self.embed = nn.Embedding(6, 6)
        self.attend = nn.MultiheadAttention(6, 2, batch_first=True)
        self.norm = nn.LayerNorm(6)
        self.line = nn.Conv1d(3, 6, 2)
        self.kind = nn.Linear(4, 6, bias=False)

    def forward(self, obs):
        seen = self.see(self.leaky(self.batch(self.conv(obs["image"]))).flatten(1))
        words = self.embed(obs["words"].long())
        words = self.norm(self.attend(words, words, words)[0]).mean(dim=1)
        items = F.gelu(self.line(obs["things"].transpose(1, 2))).mean(dim=2)
        return self.out(self.out(seen + words + items + self.kind(obs["kind"])))


class Dropped(nn.Module):
    """Its dropout is a function. own_keras.Dropped puts a layer at `place`."""

    def __init__(self, observation_space, place=None, rate=None):
        super().__init__()
        self.a, self.b = nn.Linear(3, 4), nn.Linear(4, 4)

    def forward(self, items):
        return self.b(F.dropout(self.a(items).relu(), 0.3, self.training)).flatten(1)
