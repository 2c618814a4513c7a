"""The base of the on-policy and off-policy loops: episodes in progress, counters and history."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator

from zoo.envs.collector import Collector, Transition
from zoo.envs.pools import Pool
from zoo.envs.survey import Facts
from zoo.errors import NonFiniteError, ZooWarning, suggest
from zoo.seam import Arrays, State
from zoo.settings.schedules import Progress
from zoo.settings.streams import Streams
from zoo.storage.history import SUCCESS, History
from zoo.training import steering
from zoo.training.normalizers import ReturnScale
from zoo.training.policy import Policy


class Loop(ABC):
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        options = policy.algorithm.options
        self.n_envs: int = options.n_envs
        self.streams = Streams(options.seed)
        self.collector = Collector(
            options.n_envs, self.streams["environments"], bool(options.atari)
        )
        self.scale = ReturnScale(policy.moments.get("returns"), options.n_envs, options.gamma)
        self.history = History()
        self.steps = 0
        self.latest: tuple[Arrays, Arrays, Transition] | None = None  # obs, action and outcome
        self.recorded = steering.recorded_keys(options)

    @abstractmethod
    def step(self, total_steps: int | None) -> None:
        """Act once in every environment, and learn if it is time to."""

    def progress(self, total_steps: int | None) -> Progress:
        return None if total_steps is None else self.steps / total_steps

    @abstractmethod
    def cut(self, index: int, last_obs: Arrays) -> None:
        """Treat an environment's episode as truncated at its latest step."""

    def attach(self, pool: Pool, facts: Facts) -> None:
        before, lost = self.collector.attach(pool, facts)
        for index in lost:
            self.cut(index, before)
        if not before:
            self.policy.observe(self.collector.obs)

    def advance(self, action: Arrays) -> Transition:
        obs = self.collector.obs
        try:
            transition = self.collector.step(action)
        except BaseException:
            self.collector.abandon()
            raise
        self.steps += self.n_envs
        self.policy.observe(self.collector.obs)
        self.latest = obs, action, transition
        if transition.scores:
            for score, info in zip(transition.scores, self.collector.episode_infos, strict=True):
                self.history.add_episode(self.steps, *score, self._to_record(info))
        return transition

    def _to_record(self, info: dict[str, float]) -> dict[str, float]:
        values = {SUCCESS: info[SUCCESS]} if SUCCESS in info else {}
        for key in self.recorded:
            values[key] = info.get(key, math.nan)
            if key not in info and not self.history.episodes:
                warnings.warn(
                    f"The first episode had no number {key!r} in its info.{suggest(key, info)} "
                    "It is recorded as nan for every episode that lacks it.",
                    ZooWarning,
                    stacklevel=2,
                )
        return values

    def update(self, batch: Arrays, progress: Progress) -> Arrays:
        algorithm = self.policy.algorithm
        result = self.policy.update(batch, algorithm.rates(progress))
        metrics = {key: float(value) for key, value in result.items() if key != "td_error"}
        if not math.isfinite(sum(metrics.values())):
            found = ", ".join(f"{key} is {x}" for key, x in metrics.items() if not math.isfinite(x))
            raise NonFiniteError(
                f"In the update, {found}. It has not reached the weights. "
                "Try a lower learning_rate, or smaller rewards and observations."
            )
        self.history.note_update({"learning_rate": algorithm.learning_rate(progress)} | metrics)
        return result

    def state(self) -> State:
        return {
            "steps": self.steps,
            "streams": self.streams.state(),
            "episodes_in_progress": self.collector.state(),
            "history": self.history.state(),
            "discounted": self.scale.discounted,
        }

    def shards(self) -> Iterator[Arrays]:
        """The part of the state that is too large to copy at once."""
        return iter(())

    def restore(self, state: State, shards: Iterator[Arrays]) -> None:
        self.steps = state["steps"]
        self.streams.restore(state["streams"])
        self.collector.restore(state["episodes_in_progress"])
        self.history.restore(state["history"])
        self.scale.discounted = state.get("discounted", self.scale.discounted)
