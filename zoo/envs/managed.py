"""One environment, with all its randomness seeded and its persistent state accessible."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from zoo.envs import (
    anatomy,
    attributes,
    changes,
    goals,
    infos,
    lasting,
    making,
    randomness,
    reading,
)
from zoo.envs.attributes import Snapshot
from zoo.envs.changes import ASSIGNED
from zoo.envs.making import Env
from zoo.envs.scoring import Scorer
from zoo.errors import SpaceError
from zoo.seam import State


class ManagedEnv:
    """A `borrowed` environment is the user's own object: it is never closed, and is left as found.

    `python_random` also gives it a private stream of `random`, which slows its steps.
    A `twin` is a copy of a borrowed one. Both replay their episodes after an evaluation.
    """

    def __init__(
        self, env: Env, borrowed: bool = False, python_random: bool = True, twin: bool = False
    ) -> None:
        self.env, self.borrowed, self.stock = env, borrowed, anatomy.is_stock(env)
        self.holders, self.scorer = lasting.holders(env), Scorer(env)
        self.globals = randomness.PrivateGlobals(
            0, not self.stock, python_random and not self.stock
        )
        self.rewinds, self.evaluating = borrowed or twin, False
        self.at_reset: Snapshot = []  # if it rewinds: taken at the last seeded reset in training
        self.evaluated: tuple[Snapshot, Snapshot] | None = None  # before and after
        # An evaluation copy is made again if necessary, so it need not be saved in full.
        self.most_items = attributes.MOST_ITEMS_EVER if self.rewinds else attributes.MOST_ITEMS
        self.has_goals, self.judge = goals.is_goal_env(env), goals.Judge(env)
        self.goal_info = "{}"  # the latest step's info as text, if it has goals
        self.noted: dict[Any, Any] = {}  # the last value of each key of this episode's infos
        self.assignments = changes.Assignments(env)
        self.action_space: gym.Space[Any] | None = None  # as its first reset left it
        self.step = env.step if self.stock else self._step
        if not self.stock:
            randomness.unshare_spaces(env)

    def _step(self, action: Any) -> Any:
        with self.globals:
            return self.env.step(action)

    def reset(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        if seed is not None and self.rewinds and not self.evaluating:
            self.at_reset = attributes.snapshot(self.env)
        with self.globals:
            if seed is not None and not self.stock:
                self._seed(seed)
            result = making.reset(self.env, seed)
        self.noted = dict(result[1])
        if not self.stock and (space := self.env.action_space) is not self.action_space:
            if self.action_space is not None and space != self.action_space:
                raise SpaceError(
                    f"A reset changed the action space from {self.action_space} to {space}. Keep "
                    "one space, and forbid actions with a mask."
                )
            self.action_space = space
        return result

    def _seed(self, seed: int) -> None:
        self.globals.reseed(seed)
        gym.Env.reset(self.env.unwrapped, seed=seed)  # its own reset may not pass the seed on
        others = randomness.own_spaces(self.env)
        for number, space in enumerate(others, 1):
            space.seed(seed + number * 2**31)
        if self.evaluating or not self.borrowed:  # training keeps the RNGs of the user's object
            generators = randomness.own_generators(self.env).values()
            for number, generator in enumerate(generators, 1):
                randomness.seed_generator(generator, seed + number * 1_000_003)

    def state(self) -> State:
        """The state that a seeded reset does not determine."""
        state = {name: lasting.state_of(layer) for name, layer in self.holders.items()}
        if self.assignments.values:
            state[ASSIGNED] = dict(self.assignments.values)
        if self.borrowed and not self.stock:
            generators = randomness.own_generators(self.env)
            state |= {name: randomness.generator_state(x) for name, x in generators.items()}
        return state

    def counterpart(self, state: State) -> State:
        """This environment's values for the entries of another environment's `state`."""
        return self.state() | {ASSIGNED: self.assignments.current(state.get(ASSIGNED, {}))}

    def restore(self, state: State) -> None:
        if ASSIGNED in state:
            self.assignments.become(state[ASSIGNED])
        for name, layer in self.holders.items():
            if name in state:
                lasting.restore(layer, state[name])
        if self.borrowed and state:
            for name, generator in randomness.own_generators(self.env).items():
                if name in state:
                    randomness.restore_generator(generator, state[name])

    def go_back_to(self, state: State) -> None:
        """Restore a whole `state()`, which undoes the user's later changes too."""
        self.restore({ASSIGNED: {}} | state)

    def reach(self, request: changes.Request) -> tuple[Any, State]:
        """Run the user's request. Returns its result, and any change in the form for `repeat`."""
        with self.globals:
            if request.verb == "get":
                return changes.carry_out(self.env, request), {}
            before = self.state()
            answer, assigned = self.assignments.perform(request)
        after = self.state().items()
        moved = {k: x for k, x in after if k != ASSIGNED and not changes.same(x, before.get(k))}
        return answer, {ASSIGNED: assigned, "state": moved} if assigned or moved else {}

    def repeat(self, change: State) -> None:
        self.assignments.apply(change[ASSIGNED])
        self.restore(change["state"])

    def last_values(self, required: Collection[str] = ()) -> dict[str, float]:
        return infos.numbers_in(self.noted, required) if self.noted else {}

    def latest_goal_info(self) -> str:
        return self.goal_info

    def went_on(self) -> bool:
        return self.scorer.went_on()

    def unscaled(self, total: float) -> float:
        """The return so far before reward normalisation, given the sum of the rewards emitted."""
        return total if self.scorer.unscaled is None else self.scorer.unscaled.total

    def begin_evaluation(self, state: State) -> None:
        """Run from `state` until `end_evaluation`, without affecting training."""
        self.undo_evaluation()
        before = attributes.snapshot(self.env, self.most_items)
        self.suspended = self.state(), before, lasting.freeze(self.env)
        self.evaluating = True
        self.restore(state)

    def end_evaluation(self) -> None:
        state, before, frozen = self.suspended
        for layer in frozen:
            layer.update_running_mean = True
        self.evaluating = False
        self.go_back_to(state)
        self.evaluated = (before, attributes.again(before))

    def undo_evaluation(self) -> None:
        """Restore the counters from before an evaluation, except those that the user has set since.

        This is deferred so that the user can inspect the environment after evaluating.
        """
        if self.evaluated is not None:
            (before, after), self.evaluated = self.evaluated, None
            attributes.put_back(attributes.except_changed(before, after))

    @contextmanager
    def rewound(self, state: State, its_own: bool) -> Iterator[None]:
        """Rewind to `state` to replay an episode.

        With `its_own`, this object ran the episode, so its current attributes are restored on exit.
        """
        self.undo_evaluation()
        now = attributes.snapshot(self.env, self.most_items) if its_own and self.rewinds else []
        if now:
            attributes.put_back(self.at_reset)
        self.go_back_to(state)
        try:
            yield
        finally:
            attributes.put_back(now)

    def counters(self) -> dict[str, str]:
        """The user's counters, which reveal state lost on resume before it affects an episode."""
        layers = anatomy.user_layers(self.env)
        return {name: x for layer in layers for name, x in reading.counters_of(layer).items()}

    def close(self) -> None:
        if self.borrowed:
            self.scorer.detach()
        else:
            self.env.close()
