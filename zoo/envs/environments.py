"""A run's training and evaluation environments, and checks that they match the saved run's."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from zoo.envs import fingerprint, lasting, reading, supply, trust, variants
from zoo.envs.checking import StepChecker
from zoo.envs.making import find
from zoo.envs.pools import LocalPool, Pool
from zoo.envs.source import EnvLike, Source
from zoo.envs.spaces import tree
from zoo.envs.survey import Facts
from zoo.errors import EnvError, SpaceError, ZooWarning
from zoo.seam import State
from zoo.settings.options import Options
from zoo.settings.plan import Plan

UNSEEN = "unnamed"  # the environment of a converted model that had none in this process


@dataclass(frozen=True)
class Given:
    """What the user passed in this call. The plan's environment is untrusted text from a file."""

    env: EnvLike | None = None
    wrappers: tuple[str, ...] | None = None
    eval_env: EnvLike | None = None
    allow_env_change: bool = False


@dataclass(frozen=True)
class Wanted:
    """What an evaluation asks for."""

    checker: StepChecker
    env: EnvLike | None = None
    env_kwargs: Mapping[str, Any] | None = None  # these override the run's
    episodes_at_once: int = 1  # at most
    here: bool = False  # in this process
    drawn: bool = False  # rendering to arrays


class Playground(NamedTuple):
    pool: Pool
    width: int  # how many of its environments can run episodes at once
    facts: Facts


class Environments:
    def __init__(self, plan: Plan, given: Given, source: Source | None = None) -> None:
        self.plan, self.given = plan, given
        self._source = source
        self._eval_source: Source | None = None
        self._eval_pool: Pool | None = None
        self.change: str | None = None  # how it differs from the plan's, where that is allowed
        self.disturbed = False  # an evaluation has stepped the training environment

    def source(self) -> Source:
        """The source is opened lazily, since a loaded policy can predict without one."""
        if self._source is None:
            source = self._matching(self._trusted())
            self.change = fingerprint.difference(self.plan.fingerprint, source.fingerprint())
            if self.plan.fingerprint is None:  # format 1 has no fingerprint, so compare names
                self.change = _difference_in_name(self.plan, source)
            if self.change and not self.given.allow_env_change:
                source.close()
                raise _changed(self.change)
            if self.plan.env_name == UNSEEN and not self.given.allow_env_change:
                warnings.warn(
                    "This agent was converted without its environment, so nothing shows whether "
                    f"{source.name}, with these arguments, is the task that it was trained on. "
                    "To record the task, pass it to zoo.from_sb3 as env.",
                    ZooWarning,
                    stacklevel=1,
                )
            self._source = source
        return self._source

    def _trusted(self) -> EnvLike:
        plan, given = self.plan, self.given
        flags = trust.env_flags(plan) if given.env is None else []
        flags += trust.wrapper_flags(plan) if given.wrappers is None else []
        if flags:
            raise trust.Untrusted(flags)
        if given.env is not None:
            return given.env
        assert plan.env_id is not None
        try:
            find(plan.env_id)
        except EnvError as error:
            if error.__cause__:  # a package is missing, and the message says which
                raise
            raise trust.Untrusted(["--env", f"MODULE:{plan.env_id}"]) from None
        return plan.env_id

    def _options_for(self, env: EnvLike) -> Options:
        """The options for `env`. An existing instance already has its constructor arguments."""
        plan = self.plan
        changes: dict[str, Any] = {
            "wrappers": self.given.wrappers or (),
            "action_masks": plan.masked,
        }
        if not (isinstance(env, str | type) or (callable(env) and plan.env_id is None)):
            changes["env_kwargs"] = {}
        return plan.options.model_copy(update=changes)

    def _matching(self, env: EnvLike, **changes: Any) -> Source:
        source, plan = Source(env, self._options_for(env).model_copy(update=changes)), self.plan
        trained = [plan.observation_space, plan.action_space]
        declared = (
            [*map(tree.to_json, source.facts.declared_spaces)] if not plan.fingerprint else []
        )
        # Format 1, which has no fingerprint, read the spaces before the first reset.
        if trained != declared and (role := source.other_space(plan)):
            source.close()
            raise SpaceError(
                f"The environment's {role} is {getattr(source.facts, role)}, but the agent was "
                f"made for {tree.from_json(getattr(plan, role))}. Pass the environment and "
                "wrappers that it was trained with."
            )
        return source

    def _is_trained_on(self, env: EnvLike) -> bool:
        """Whether `env` is an instance that training steps, ignoring wrappers."""
        instances = self._source.given if self._source else [self.given.env]
        inner = getattr(env, "unwrapped", None)
        return not callable(env) and any(
            inner is not None and inner is getattr(x, "unwrapped", None) for x in instances
        )

    def _is_the_runs_own(self, env: EnvLike | None) -> bool:
        return env is None or (env is self.given.env and self._is_trained_on(env))

    def evaluation_source(self) -> Source:
        """The source for periodic evaluations, and for any other that names no environment."""
        env = self.given.eval_env
        if env is None or self._is_the_runs_own(env):
            return self.source()
        if self._eval_source is None:
            with self._protecting_training(env):
                self._eval_source = self._apart(env)
        return self._eval_source

    def _apart(self, env: EnvLike, env_kwargs: Mapping[str, Any] | None = None) -> Source:
        """Open a separate source for evaluation. This steps the environment a few times."""
        changes: dict[str, Any] = {}
        if not callable(env) or self.plan.options.vec_env not in ("sync", "subprocess"):
            changes["vec_env"] = "auto"
        if env_kwargs:
            changes["env_kwargs"] = variants.arguments(
                env, self._options_for(env).env_kwargs, env_kwargs
            )
        source = self._matching(env, **changes)
        self.disturbed |= self._may_disturb(source)
        return source

    def _may_disturb(self, other: Source) -> bool:
        """Whether stepping `other` may affect a simulator that training uses in this process."""
        own = self._source
        if own is None or own.isolated:
            return False
        if own.given and other.given:
            return reading.may_share_state(other.given[0], own.given[0])
        return other.conflict and own.evaluation_borrows

    @contextmanager
    def _protecting_training(self, env: EnvLike | None) -> Iterator[None]:
        shared = env is not None and self._source is not None and self._is_trained_on(env)
        instances = self.source().borrowed() if shared else []
        self.disturbed |= shared
        for instance in instances:
            instance.begin_evaluation({})
        try:
            yield
        finally:
            for instance in instances:
                instance.end_evaluation()

    def for_evaluation(self, wanted: Wanted, state: State) -> AbstractContextManager[Playground]:
        """Environments to evaluate on, given training's persistent `state`."""
        env, has_eval_env = wanted.env, self.given.eval_env is not None
        if wanted.env_kwargs:
            if env is None:
                return self._on_variant(self._trusted(), wanted, state)
            return self._on_named(env, wanted, state)
        if env is not None and (has_eval_env or not self._is_the_runs_own(env)):
            return self._on_named(env, wanted, state)
        if self._is_the_runs_own(self.given.eval_env):
            return self._on_own(wanted, state)
        return self._on_eval_env(wanted, state)

    @contextmanager
    def _on_own(self, wanted: Wanted, state: State) -> Iterator[Playground]:
        source = self.source()
        self.disturbed |= source.evaluation_borrows and not source.is_away
        with self._opened(source, wanted, state, keep=True) as playground:
            yield playground

    @contextmanager
    def _on_eval_env(self, wanted: Wanted, state: State) -> Iterator[Playground]:
        source = self.evaluation_source()
        self.disturbed = self.disturbed or self._may_disturb(source)
        with (
            self._protecting_training(self.given.eval_env),
            self._opened(source, wanted, lasting.statistics_only(state), keep=True) as playground,
        ):
            yield playground

    @contextmanager
    def _on_named(self, env: EnvLike, wanted: Wanted, state: State) -> Iterator[Playground]:
        with (
            self._protecting_training(env),
            closing(self._apart(env, wanted.env_kwargs)) as source,
            self._opened(source, wanted, lasting.statistics_only(state), keep=False) as playground,
        ):
            yield playground

    @contextmanager
    def _on_variant(self, env: EnvLike, wanted: Wanted, state: State) -> Iterator[Playground]:
        """The run's own task, in which only the arguments that are asked for change."""
        asked, usual, start = wanted.env_kwargs or {}, None, lasting.statistics_only(state)
        has_more, before = len(start) < len(state), State()
        if (has_more or self._source is None) and (isinstance(env, str) or callable(env)):
            # If the run was trained on an instance, making it may fail without those arguments.
            with suppress(EnvError, SpaceError), closing(self._apart(env)) as usual:
                before = _counterpart(usual, wanted, state) if has_more else {}
        with self._protecting_training(env), closing(self._apart(env, asked)) as source:
            if self._source is None and not self.given.allow_env_change:
                _check_rest(self.plan, usual, source, asked)
            if has_more:
                after = _counterpart(source, wanted, state)
                start = variants.carried(state, before or after, after, asked)
            with self._opened(source, wanted, start, keep=False) as playground:
                yield playground

    @contextmanager
    def _opened(
        self, source: Source, wanted: Wanted, state: State, keep: bool
    ) -> Iterator[Playground]:
        """Open an evaluation pool. With `keep`, the default pool is cached for the next time."""
        new_pool = partial(
            supply.evaluation_pool, source, wanted.checker, wanted.here, wanted.drawn
        )
        with ExitStack() as stack:
            if keep and not wanted.drawn and not (wanted.here and source.isolated):
                if self._eval_pool and supply.is_spoiled_by_use(source, self._eval_pool):
                    self._close_evaluation_pool()
                pool = self._eval_pool = self._eval_pool or new_pool()
            else:
                pool = stack.enter_context(closing(new_pool()))
            width = supply.widen(source, pool, wanted.episodes_at_once)
            for index in range(width):
                pool.call(index, "begin_evaluation", state)
                if isinstance(pool, LocalPool):
                    stack.callback(pool.envs[index].end_evaluation)
            try:
                yield Playground(pool, width, source.facts)
            except BaseException:
                if not isinstance(pool, LocalPool):  # its process may have died
                    self._close_evaluation_pool()
                raise
            if not isinstance(pool, LocalPool):
                pool.call(0, "end_evaluation")

    def _close_evaluation_pool(self) -> None:
        pool, self._eval_pool = self._eval_pool, None
        if pool is not None:
            pool.close()

    def close(self) -> None:
        self._close_evaluation_pool()
        for source in (self._source, self._eval_source):
            if source is not None:
                source.close()


def _changed(how: str) -> EnvError:
    return EnvError(
        f"This is not the environment that the run was trained on: {how}. "
        "If you mean to change it, pass allow_env_change=True (--allow-env-change)."
    )


def _counterpart(source: Source, wanted: Wanted, state: State) -> State:
    with closing(supply.evaluation_pool(source, wanted.checker, here=False, drawn=False)) as pool:
        return pool.call(0, "counterpart", state)


def _check_rest(plan: Plan, usual: Source | None, new: Source, asked: Mapping[str, Any]) -> None:
    """Arguments that `asked` neither names nor affects must be the same as in training."""
    if plan.fingerprint is None or usual is None:
        return
    before, after = (x.fingerprint()["arguments"] for x in (usual, new))
    rest = {
        name: values
        for name, values in after.items()
        if values == before.get(name) and not variants.is_named(tuple(name.split(".")), asked)
    }
    if how := fingerprint.difference(plan.fingerprint, plan.fingerprint | {"arguments": rest}):
        raise _changed(how)


def _difference_in_name(plan: Plan, source: Source) -> str | None:
    """A class may be given by its id, as itself or as an instance."""
    if source.options.wrappers != plan.options.wrappers:
        return f"its wrappers are {[*source.options.wrappers]}, not {[*plan.options.wrappers]}"
    names = source.name, source.facts.name, getattr(source.factory, "__name__", "")
    if plan.env_id and plan.env_id.rpartition(":")[2] not in [x.rpartition(":")[2] for x in names]:
        return f"it is {source.name}, not {plan.env_id}"
    return None
