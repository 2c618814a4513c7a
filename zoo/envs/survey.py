"""Probes an environment before training: its properties, and whether its copies are independent."""

import math
import random
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from zoo.algorithms.exploration import uniform_action
from zoo.envs import anatomy, fingerprint, making, packages, randomness
from zoo.envs.fingerprint import Trace
from zoo.envs.making import Env
from zoo.envs.managed import ManagedEnv
from zoo.envs.spaces import tree
from zoo.envs.spaces.actions import ActionCodec
from zoo.errors import EnvError, SpaceError
from zoo.seam import Shapes, State
from zoo.system.remote import Remote

STRETCHES = (2, 2, 4, 8, 16, *[32] * 15)  # the steps in each row of a trace
FEW_STRETCHES, SECONDS_A_TRACE = 5, 0.25
NOISY_PLAYS, NOISE_MARGIN = 10, 2
DEFAULT_EPISODE_CAP, ATARI_EPISODE_CAP = 10_000, 108_000


@dataclass(frozen=True)
class Facts:
    """An environment's properties after its first reset, which may change its spaces."""

    name: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    first_obs: Any
    gives_masks: bool
    render_mode: str | None
    episode_cap: int
    reward_threshold: float | None
    fingerprint: State
    stock: bool = True  # it has no code of the user's
    has_state: bool = False  # it has state that survives a reset
    draws_python: bool = False  # it draws from Python's `random`
    unseeded: bool = False  # it uses an RNG that a plain `reset(seed=...)` does not seed
    fire_actions: tuple[int, ...] = ()  # in an Atari game, the actions that press FIRE
    constants: State = field(default_factory=dict)  # see `anatomy.constants`
    declared_spaces: tuple[Any, ...] = ()  # before the first reset
    registered_as: str | None = None  # its registered id, if the task is unmodified
    repeats: bool = False  # a seed reproduced its rollout after other episodes had run
    needs_memory: bool = False  # it is known to be partially observable
    has_goals: bool = False  # it has goals and a compute_reward, as hindsight needs


def look_at(env: Any, spaces: tuple[Any, Any], obs: Any, info: Any, fixed: dict[str, str]) -> Facts:
    """The basic facts about an environment, which may be a vector environment."""
    spec, is_atari = anatomy.spec_of(env), hasattr(env.unwrapped, "ale")
    return Facts(
        spec.id if spec else type(env.unwrapped).__name__,
        *spaces,
        obs,
        "action_mask" in info,
        env.render_mode,
        anatomy.time_limit(env) or (ATARI_EPISODE_CAP if is_atari else DEFAULT_EPISODE_CAP),
        getattr(spec, "reward_threshold", None),
        fingerprint.outline(env, fixed),
    )


def facts_of(managed: ManagedEnv) -> Facts:
    """Gather the facts with one reset and no steps."""
    env, state = managed.env, managed.state()
    if wrapper := packages.remedy_for(env.observation_space):
        raise SpaceError(
            f"No algorithm takes the text in this observation. Add the wrapper {wrapper}, with "
            f"--wrapper {wrapper} or wrappers=[{wrapper!r}]."
        )
    before, declared = fingerprint.arguments(env), (env.observation_space, env.action_space)
    is_spare_game = managed.stock and not managed.borrowed and hasattr(env.unwrapped, "ale")
    obs, info = managed.reset(None if is_spare_game else 0)  # seeding makes ALE reload the game
    managed.restore(state)
    fixed = dict(before.items() & fingerprint.arguments(env).items())
    facts = look_at(env, (env.observation_space, env.action_space), obs, info, fixed)
    spec = env.unwrapped.spec
    registered = gym.registry.get(spec.id) if spec else None
    unchanged = (
        registered is not None
        and not anatomy.active_wrappers(env)
        and anatomy.time_limit(env) == registered.max_episode_steps
        and repr(_task_arguments(spec)) == repr(_task_arguments(registered))
    )
    return replace(
        facts,
        stock=managed.stock,
        has_state=bool(managed.state()),
        fire_actions=_fire_actions(env),
        constants=anatomy.constants(env) if unchanged else {},
        declared_spaces=declared,
        registered_as=facts.name if unchanged else None,
        has_goals=managed.has_goals,
        needs_memory=packages.needs_memory([*anatomy.layers(env)]),
    )


def _fire_actions(env: Any) -> tuple[int, ...]:
    meanings = env.unwrapped.get_action_meanings() if hasattr(env.unwrapped, "ale") else []
    if not meanings or env.action_space != gym.spaces.Discrete(len(meanings)):
        return ()
    return tuple(action for action, meaning in enumerate(meanings) if "FIRE" in meaning)


def _task_arguments(spec: Any) -> list[tuple[str, Any]]:
    return sorted((k, x) for k, x in spec.kwargs.items() if not fingerprint.INCIDENTAL.search(k))


class Probe:
    """Steps one environment with random actions, one call per step. It may run in a subprocess."""

    def __init__(self, make: Callable[[], ManagedEnv]) -> None:
        self.managed = make()
        self.start = self.managed.state()
        self.draws_python = self.draws_numpy = False

    def facts(self) -> Facts:
        return facts_of(self.managed)

    def begin(self, seed: int) -> None:
        self.managed.restore(self.start)
        self.rng, self.seed = np.random.default_rng(seed), seed
        self._reset()
        self.actions = ActionCodec(self.managed.env.action_space)
        self.shapes = Shapes(branches=self.actions.branches, continuous=self.actions.continuous)

    def _reset(self) -> None:
        self.seed += 1
        self.obs, self.info = self.managed.reset(self.seed)

    def advance(self) -> list[float]:
        """One step, as a row of a trace."""
        mask = np.ones(0, bool)
        if self.actions.choices:
            mask = self.actions.mask(self.info.get("action_mask"))
        action = uniform_action(self.shapes, {"mask": mask[None]}, self.rng)
        leaves = tree.leaves(self.managed.env.observation_space, "observation")
        seen = np.concatenate(
            [tree.descend(self.obs, path, "observation") for path, _ in leaves], None, dtype=float
        )
        self.obs, reward, *ends, self.info = self.managed.step(self.actions.for_each(action)[0])
        reward, weight = float(np.asarray(reward).item()), 1.0 + self.rng.random()
        projection = (seen * np.cos(np.arange(len(seen)))).sum()
        row = [
            projection,
            np.abs(seen).sum(),
            reward,
            abs(reward),
            bool(ends[0]) + 3 * bool(ends[1]),
        ]
        if any(ends):
            self._note_draws()
            self._reset()
        return [weight * float(x) for x in row]

    def _note_draws(self) -> None:
        if not self.managed.stock and not (self.draws_python and self.draws_numpy):
            with self.managed.globals:  # an unused stream is still in its seeded state
                self.draws_python |= random.random() != random.Random(self.seed).random()
                self.draws_numpy |= np.random.random() != _first_draw(self.seed)

    def draws(self) -> tuple[bool, bool]:
        """Whether it has drawn from `random`, and whether from anything but `np_random`."""
        self._note_draws()
        owns = bool(randomness.own_generators(self.managed.env))
        return self.draws_python, self.draws_python or self.draws_numpy or owns

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)

    def close(self) -> None:
        self.managed.close()


def _first_draw(seed: int) -> float:
    """The first value for this seed. Reseeds `np.random`, so call it inside PrivateGlobals."""
    np.random.seed(seed)
    return float(np.random.random())


def trace(probe: Probe | Remote, stretches: int, beside: Probe | Remote | None = None) -> Trace:
    """A seeded random rollout, interleaved with a different one in `beside`. Ends early if slow.

    The trace is empty if the environment fails: training will hit the same error and name the step.
    """
    rows: Trace = []
    deadline = time.monotonic() + SECONDS_A_TRACE
    with suppress(Exception), np.errstate(all="ignore"):
        probe.call("begin", 0)
        if beside:
            with suppress(Exception):
                beside.call("begin", 1000)
        while len(rows) < stretches and (not rows or time.monotonic() < deadline):
            steps = []
            for _ in range(STRETCHES[len(rows)]):
                if beside:
                    with suppress(Exception):
                        beside.call("advance")
                steps.append(probe.call("advance"))
            if not math.isfinite(np.sum(steps)):
                break
            rows.append(np.sum(steps, axis=0).tolist())
    return rows


def _alike(a: Trace, b: Trace) -> bool:
    return bool(a and b) and fingerprint.trace_difference(a, b) is None


def _disturbed_beyond_noise(a: Probe | Remote, b: Probe | Remote) -> bool:
    """For a nondeterministic environment: is every rollout beside `b` far from all solo ones?"""
    plays: list[Trace] = []
    deadline = time.monotonic() + SECONDS_A_TRACE * 4
    while len(plays) < 2 * NOISY_PLAYS:
        plays += [trace(a, FEW_STRETCHES, beside) for beside in (None, b)]
        if len(plays) >= NOISY_PLAYS and time.monotonic() > deadline:
            break
    rows = min(map(len, plays))
    alone, beside = (np.array([play[:rows] for play in plays[i::2]]) for i in range(2))
    nearest = np.abs(beside - alone.mean(axis=0)).min(axis=0)
    rounding = fingerprint.TOLERANCE * np.abs(alone).max(axis=0)
    return bool((nearest > NOISE_MARGIN * np.ptp(alone, axis=0) + rounding).any())


@dataclass(frozen=True)
class Survey:
    facts: Facts
    conflict: str | None = None  # why two copies cannot coexist where these ran
    repeatable: bool = True  # whether two copies give the same rollout


def compare(a: Probe | Remote, b: Probe | Remote | None) -> Survey:
    """Check that two new copies match, and do not affect each other. A stock one needs no `b`."""
    facts: Facts = a.call("facts")
    try:
        other = b.call("facts").fingerprint if b else facts.fingerprint
    except Exception as error:
        return _only_one(facts, error)
    first = trace(a, FEW_STRETCHES if facts.stock else len(STRETCHES))
    repeatable, repeats, conflict = True, bool(first), None
    with suppress(Exception):  # as in `trace`, training will report the error
        draws_python, unseeded = a.call("draws")
        facts = replace(facts, draws_python=draws_python, unseeded=unseeded)
    if b:
        repeatable = _alike(first, trace(b, len(first)))
        repeats = _alike(first, trace(a, len(first), beside=b))
        if not repeats and (
            _alike(first, trace(a, len(first))) or (first and _disturbed_beyond_noise(a, b))
        ):
            conflict = "Copies of the environment disturb one another"
    own = facts.fingerprint
    fixed = {name: x for name, x in own["arguments"].items() if other["arguments"].get(name) == x}
    found = own | {"arguments": fixed, "trace": first if repeatable and first else None}
    return Survey(
        replace(facts, fingerprint=found, repeats=repeats and repeatable), conflict, repeatable
    )


def _only_one(facts: Facts, error: BaseException) -> Survey:
    reason = f"A second copy of the environment fails ({str(error).rstrip('.')})"
    return Survey(facts, reason, repeatable=False)


def survey_here(first: Env, make: Callable[[], Env] | None) -> Survey | None:
    """Survey in this process, and close the copies. None if `make` returns `first` again."""
    try:
        second = make() if make else None
    except EnvError as error:
        with closing(ManagedEnv(first)) as only:
            return _only_one(facts_of(only), error.__cause__ or error)
    if second is not None and second.unwrapped is first.unwrapped:
        return None
    with closing(Probe(lambda: ManagedEnv(first))) as a:
        if second is None:
            return compare(a, None)
        with closing(Probe(lambda: ManagedEnv(second))) as b:
            return compare(a, b)


def survey_in_subprocesses(make: Callable[[], Env]) -> Survey:
    with ExitStack() as stack:
        try:
            a, b = (
                stack.enter_context(closing(Remote("A copy", Probe, lambda: ManagedEnv(make()))))
                for _ in range(2)
            )
        except Exception as error:
            raise making.cannot_send(error) from error
        return compare(a, b)
