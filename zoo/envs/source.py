"""Where a run's environments come from: whatever the user gave, and what can be made from it."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium.vector import SyncVectorEnv, VectorEnv

from zoo.envs import (
    envpools,
    fingerprint,
    making,
    survey,
    vectors,
)
from zoo.envs.adapters import as_vector
from zoo.envs.class_settings import ClassSettings
from zoo.envs.making import Env
from zoo.envs.managed import ManagedEnv
from zoo.envs.pools import Maker
from zoo.envs.randomness import PrivateGlobals, spare_normal_kept
from zoo.envs.spaces import tree
from zoo.envs.survey import Facts, Probe, Survey
from zoo.envs.wrapping import Wrapper, wrapping
from zoo.errors import EnvError, OptionError
from zoo.seam import State
from zoo.settings.options import Options
from zoo.settings.plan import Plan
from zoo.settings.streams import stream

EnvLike = str | Env | VectorEnv[Any, Any, Any] | making.Factory
PASS_A_FUNCTION = "Pass its id or class, or a function that makes a new one each time."


def _build(
    factory: making.Factory, options: Options, wrap: Wrapper, seed: int, _: Any, **extra: Any
) -> Any:
    """The last argument acts when it is unpickled, after the factory has imported its modules."""
    with PrivateGlobals(seed):  # a constructor may use the global RNGs, as for a random maze
        env = as_vector(making.construct(factory, options, **extra))
        return env if isinstance(env, VectorEnv) else wrap(env)


def _managed(build: Callable[[], Env], python_random: bool) -> ManagedEnv:
    return ManagedEnv(build(), python_random=python_random)


class Source:
    """Supplies a run's environments, in one of three ways.

    A factory makes as many environments as are needed, in subprocesses if they are `isolated`.
    `instances` exist already, and evaluation has to borrow the first. The same applies to a factory
    that allows only one live copy, for the reason in `obstacle`. A `vector` steps its own copies.
    """

    facts: Facts

    @spare_normal_kept()
    def __init__(self, env: EnvLike, options: Options) -> None:
        env = as_vector(env)
        self.id = env if isinstance(env, str) else None
        self.factory = making.find(env) if isinstance(env, str) else env if callable(env) else None
        if self.factory is None and options.env_kwargs:
            raise OptionError(
                "env_kwargs cannot reach an environment that is already made. Pass its id or class."
            )
        self.options, self.wrap = options, wrapping(options)
        self.given: list[Env] = []  # the user's own instances, in our wrappers
        self.instances: list[ManagedEnv] = []  # the same, or a factory's only one, while in use
        self.vector: VectorEnv[Any, Any, Any] | None = None
        self.count: int | None = None  # of a vector's environments
        self.isolated, self.copies_checked = options.vec_env == "subprocess", False
        self.obstacle: str | None = None
        self.episodes_at_once: int | None = None  # cached by `supply.widen`
        self.conflict = False  # whether two copies in one process disturb each other
        if self.factory is not None:
            self._survey_factory()
        elif isinstance(env, VectorEnv):
            self._take_vector(env)
        else:
            self._take_instances([self._wrapped(env)])

    def _wrapped(self, env: Any) -> Env:
        with PrivateGlobals(0):
            return self.wrap(env)

    def _builder(self, seed: int, **extra: Any) -> Callable[[], Any]:
        assert self.factory is not None
        settings = ClassSettings(making.entry_point(self.factory))
        return partial(_build, self.factory, self.options, self.wrap, seed, settings, **extra)

    def _survey_factory(self) -> None:
        assert self.factory is not None
        build = self._builder(0)
        trusted = making.is_stock(self.factory) and not self.options.wrappers
        if self.isolated and not trusted:  # even one copy in this process may be unsafe
            self._accept(survey.survey_in_subprocesses(build))
            return
        first = build()
        if isinstance(first, VectorEnv):
            self._take_vector(first)
        elif (
            first.render_mode == "human"
            or (found := survey.survey_here(first, None if trusted else build)) is None
        ):
            self._take_instances([first])
        else:
            self.conflict = found.conflict is not None
            if self.conflict and self.options.vec_env != "sync":
                with suppress(EnvError):  # it cannot be sent to another process
                    found = survey.survey_in_subprocesses(build)
                    self.isolated = found.conflict is None
            self._accept(found)
            self.factory = making.with_class_loaded(self.factory)

    def _accept(self, found: Survey) -> None:
        self.facts = found.facts
        if found.conflict:
            fix = "Set n_envs to 1"
            if self.options.vec_env == "sync":
                fix = "Set vec_env to subprocess, or n_envs to 1"
            self.obstacle, self.isolated = f"{found.conflict}. {fix}.", False

    def _take_instances(self, envs: list[Env]) -> None:
        self.given = envs
        if self.factory is None or envs[0].render_mode != "human":
            self.factory = None
        self.facts = survey.facts_of(self.borrowed()[0])

    def _take_vector(self, vector: VectorEnv[Any, Any, Any]) -> None:
        vectors.check_options(vector, self.options)
        self.options = self.options.model_copy(update={"env_kwargs": {}, "vec_env": "sync"})
        self.factory, self.count, self.isolated = vectors.factory_of(vector), vector.num_envs, False
        one = None
        if self.factory is not None:
            one = survey.survey_here(self._builder(0)(), self._builder(0))
        if type(vector) is SyncVectorEnv:  # a list of instances, which we can step ourselves
            if one and one.conflict and self.count > 1:
                raise EnvError(f"{one.conflict}. {vectors.INSTEAD}")
            self.factory = None
            self._take_instances([self._wrapped(env) for env in vector.envs])
        else:
            vectors.check(vector)
            if one and one.facts.unseeded:
                raise EnvError(
                    "The environments in this vector draw random numbers that its seed does not "
                    f"reach. {vectors.INSTEAD}"
                )
            self.vector = vector
            obs, info = vector.reset(seed=0)
            spaces = vector.single_observation_space, vector.single_action_space
            self.facts = one.facts if one else survey.look_at(vector, spaces, None, info, {})
            self.factory = self.factory if one else None

    @property
    def name(self) -> str:
        return self.id or self.facts.name

    @property
    def evaluation_borrows(self) -> bool:
        """Whether evaluation has to use the same instance as training."""
        return bool(self.given) or self.obstacle is not None

    @property
    def is_away(self) -> bool:
        """Whether each training copy has a process of its own."""
        return self.isolated or self.options.vec_env == "ray"

    @property
    def evaluates_apart(self) -> bool:
        return self.factory is not None and not self.evaluation_borrows

    def borrowed(self) -> list[ManagedEnv]:
        if not self.instances:
            envs = self.given or [self._builder(self._seed("0"))()]
            self.instances = [ManagedEnv(env, borrowed=True) for env in envs]
        return self.instances

    def fingerprint(self) -> State:
        if not self.given:
            return self.facts.fingerprint
        return fingerprint.also_with(self.facts.fingerprint, fingerprint.arguments(self.given[0]))

    def has_spaces_of(self, plan: Plan) -> bool:
        return self.other_space(plan) is None

    def other_space(self, plan: Plan) -> str | None:
        """The name of the first space that is not the plan's."""
        for role in ("observation_space", "action_space"):
            if tree.to_json(getattr(self.facts, role)) != getattr(plan, role):
                return role
        return None

    def is_registered_task(self) -> bool:
        """Whether it is what `gym.make` gives for its id, with nothing changed."""
        if self.options.atari:  # the preprocessing is ours, and so are the arguments that it needs
            return self.id is not None and not (self.options.env_kwargs or self.options.wrappers)
        name = self.facts.registered_as
        if name is None or self.id is not None:
            return name is not None
        stock = Source(name, Options()).facts
        common = self.facts.constants.keys() & stock.constants.keys()
        return (
            all(self.facts.constants[key] == stock.constants[key] for key in common)
            and self.facts.stock
            and self.facts.action_space == stock.action_space
            and (self.options.frame_stack > 1 or self._plays_as(stock))
        )

    def _plays_as(self, other: Facts) -> bool:
        return fingerprint.difference(other.fingerprint, self.facts.fingerprint) is None

    def check_count(self, count: int) -> None:
        """Raise if this source cannot supply `count` copies."""
        if self.count is not None:
            if count != self.count:
                raise OptionError(
                    f"n_envs is {count}, but the vector environment has {self.count}. "
                    "Leave n_envs out, or pass a vector environment of that size."
                )
        elif self.options.vec_env == "envpool":
            self.for_envpool()
        elif self.obstacle and count > 1:
            raise EnvError(f"n_envs is {count}. {self.obstacle}")
        elif self.factory is None and (count > 1 or self.is_away) and not self.copies_checked:
            self._check_copies()

    def _copy(self) -> Env:
        try:
            return copy.deepcopy(self.given[0])
        except Exception as error:
            raise EnvError(
                f"The environment cannot be copied ({error}). {PASS_A_FUNCTION}"
            ) from error

    @spare_normal_kept()
    def _check_copies(self) -> None:
        """Check that a deep copy of the user's instance behaves as the instance does."""
        original = self.borrowed()[0]
        original.begin_evaluation({})
        try:
            twin = ManagedEnv(self._copy())
            found = survey.compare(Probe(lambda: original), Probe(lambda: twin))
        finally:
            original.end_evaluation()
            original.undo_evaluation()
        if found.conflict or not found.repeatable:
            problem = found.conflict or "A copy of the environment behaves differently"
            raise EnvError(f"{problem}, so it cannot be copied for n_envs. {PASS_A_FUNCTION}")
        self.copies_checked = True
        self.facts = replace(self.facts, draws_python=True)

    def _seed(self, place: str) -> int:
        return int(stream(self.options.seed, f"constructor {place}").integers(2**31))

    def maker(self, place: str, **extra: Any) -> Maker:
        python_random = self.facts.draws_python or self.is_away
        if self.factory is not None:
            return partial(_managed, self._builder(self._seed(place), **extra), python_random)
        return partial(ManagedEnv, self._copy(), python_random=python_random, twin=True)

    def for_envpool(self) -> dict[str, Any]:
        return envpools.arguments_for(self.id, self.options)

    def check_can_evaluate(self) -> None:
        if self.factory is None and not self.evaluation_borrows:
            raise EnvError(
                "Single environments cannot be made from this vector environment. Pass eval_env."
            )

    def close(self) -> None:
        """The user's own instances are left open."""
        instances, self.instances = self.instances, []
        for instance in instances:
            instance.close()
            if self.factory is not None:
                instance.env.close()
