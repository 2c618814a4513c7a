"""A shop that orders stock each evening. The tutorial takes it from first run to deployment.

cd examples && zoo train ppo inventory:Inventory --log-info profit
"""

from typing import Any

import gymnasium as gym
import numpy as np

DAYS, SHELF, CRATE = 28, 60, 4  # an episode's length, and units that fit on the shelf or in a crate
PRICE, COST, HOLDING, DELIVERY = 3.0, 1.0, 0.1, 4.0  # the last is for each order, of any size
WEEK = (0.7, 0.7, 0.8, 0.9, 1.2, 1.7, 1.0)  # how busy each day is


class Inventory(gym.Env[dict, int]):
    """An order of 0 to 7 crates comes a day later. `demand` is the mean number of buyers a day."""

    observation_space = gym.spaces.Dict(
        stock=gym.spaces.Box(0, SHELF, (1,), np.float32),
        on_order=gym.spaces.Box(0, SHELF, (1,), np.float32),
        weekday=gym.spaces.Discrete(7),
    )
    action_space = gym.spaces.Discrete(8)

    def __init__(self, demand: float = 6.0) -> None:
        self.demand = demand

    def observation(self) -> dict:
        return {
            "stock": np.array([self.stock], np.float32),
            "on_order": np.array([self.on_order], np.float32),
            "weekday": self.day % 7,
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.day, self.stock, self.on_order = 0, 12, 0
        self.profit, self.buyers, self.sold = 0.0, 0, 0
        return self.observation(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        buyers = int(self.np_random.poisson(self.demand * WEEK[self.day % 7]))
        sold, ordered = min(buyers, self.stock), CRATE * int(action)
        self.stock, self.on_order = min(self.stock - sold + self.on_order, SHELF), ordered
        profit = PRICE * sold - COST * ordered - HOLDING * self.stock - (DELIVERY if ordered else 0)

        self.day, self.profit = self.day + 1, self.profit + profit
        self.buyers, self.sold = self.buyers + buyers, self.sold + sold
        served = self.sold / self.buyers if self.buyers else 1.0
        info = {"profit": self.profit, "served": served, "is_success": served >= 0.9}
        reward = profit - (buyers - sold)  # a buyer who is turned away costs goodwill too
        return self.observation(), reward, False, self.day == DAYS, info
