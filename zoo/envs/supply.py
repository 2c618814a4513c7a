"""Builds the pools that training and evaluation step, from a source of environments."""

from functools import partial

from zoo.envs import carrying, envpools, parallel, sharing, spread, vectors
from zoo.envs.checking import StepChecker
from zoo.envs.making import Env
from zoo.envs.pools import LocalPool, Maker, Pool
from zoo.envs.source import Source
from zoo.errors import EnvError
from zoo.system.actors import Actors


def training_pool(source: Source, count: int, checker: StepChecker) -> Pool:
    source.check_count(count)
    for instance in source.instances:
        instance.undo_evaluation()
    if source.vector is not None:
        return vectors.VectorPool(source.vector, checker)
    if source.options.vec_env == "envpool":
        vector = envpools.FromEnvPool(source.for_envpool(), count, source.facts)
        return vectors.VectorPool(vector, checker, is_ours=True)
    own = source.borrowed() if source.evaluation_borrows and not source.is_away else []
    makers: list[Maker] = [partial(own.__getitem__, i) for i in range(len(own))]
    makers += [source.maker(str(i)) for i in range(len(own), count)]
    if source.options.vec_env == "ray":
        actors = Actors(count)
        pool = spread.one_process_each(makers, checker, actors)
        pool.pickled = actors.pickled
        return pool
    if source.isolated:
        return spread.one_process_each(makers, checker)
    local = LocalPool(makers, checker)
    may_spread = source.options.vec_env == "auto" and count > 1 and parallel.is_possible()
    code = _own_code(source, local.envs[0].env) if may_spread else None
    return local if code is None else parallel.AutoPool(local, makers, code)


def evaluation_pool(source: Source, checker: StepChecker, here: bool, drawn: bool) -> Pool:
    """A pool of one environment: in this process if `here`, and rendering if `drawn`."""
    if source.evaluation_borrows:
        return LocalPool([lambda: source.borrowed()[0]], checker)
    source.check_can_evaluate()
    if not drawn or source.facts.render_mode == "rgb_array":
        apart = source.isolated and not (here or source.facts.stock)
        kind = spread.one_process_each if apart else LocalPool
        return kind([source.maker("evaluation")], checker)
    try:
        return LocalPool([source.maker("evaluation", render_mode="rgb_array")], checker)
    except EnvError as error:
        raise EnvError(f"{error} A video needs it to take render_mode.") from error


def widen(source: Source, pool: Pool, episodes: int) -> int:
    """Add copies to an evaluation pool, and return how many episodes it can run at once."""
    if not isinstance(pool, LocalPool) or episodes == 1:
        return 1
    if source.episodes_at_once is None:
        first = pool.envs[0].env
        code = _own_code(source, first) if source.facts.repeats else None
        source.episodes_at_once = 1 if code is None else carrying.episodes_at_once(first, code)
    count = min(source.episodes_at_once, episodes)
    while len(pool.envs) < count:
        pool.add(source.maker("evaluation")())
    return count


def is_spoiled_by_use(source: Source, pool: Pool) -> bool:
    """Whether a new copy is known to repeat an evaluation, and this used one may not."""
    if source.evaluation_borrows or source.facts.stock or not source.facts.fingerprint["trace"]:
        return False
    code = _own_code(source, pool.envs[0].env) if isinstance(pool, LocalPool) else None
    return not source.facts.repeats or (code is not None and carrying.carries_state(code))


def _own_code(source: Source, env: Env) -> sharing.Code | None:
    """The code of `env`, if more copies in any process would behave alike and independently."""
    if source.factory is None or source.evaluation_borrows or not source.facts.fingerprint["trace"]:
        return None
    code = sharing.contained(env, source.factory, source.options.wrappers)
    shares_random = code and code.uses_random and not source.facts.draws_python
    return None if shares_random else code
