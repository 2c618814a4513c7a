"""Access to the training environments, through `agent.envs`."""

from typing import Any

from zoo.envs import supply
from zoo.envs.changes import Request
from zoo.envs.collector import Collector
from zoo.envs.randomness import spare_normal_kept
from zoo.errors import OptionError
from zoo.training.session import Session

THE_RUNS_OWN = ("step", "reset", "close")


class Copies:
    """Every copy of the training environment, in whichever process it runs.

    Attributes that these methods change are saved with the run, reapplied at the same step on
    resume, and also set on the evaluation copies, but not on an `eval_env`.
    """

    def __init__(self, run: Session) -> None:
        self._run = run

    def __len__(self) -> int:
        return self._run.plan.options.n_envs

    def __repr__(self) -> str:
        return f"<{len(self)} of {self._run.plan.env_name}>"

    def call(self, name: str, /, *arguments: Any, **keywords: Any) -> list[Any]:
        """Call a method on each copy, or on its outermost wrapper that has it.

        Returns one result per copy.
        """
        if name in THE_RUNS_OWN:
            raise OptionError(
                f"Calling {name} would break the episodes in progress. Use agent.learn, "
                "agent.evaluate or agent.close."
            )
        return self._reach(Request("call", name, arguments, keywords))

    def get_attr(self, name: str) -> list[Any]:
        """A copy of the attribute's value from each environment."""
        return self._reach(Request("get", name))

    def set_attr(self, name: str, value: Any) -> None:
        """Set the attribute on each environment, to a separate copy of the value."""
        self._reach(Request("set", name, (value,)))

    @spare_normal_kept()
    def _reach(self, request: Request) -> list[Any]:
        if not isinstance(request.name, str):
            raise OptionError(f"Name the attribute or method as text, not as {request.name!r}.")
        return self._collector().reach(request)

    def _collector(self) -> Collector:
        """The collector, with the environments in the state that training left them in.

        The first episodes are not started until `learn`.
        """
        run, envs = self._run, self._run.envs
        loop = run.ready()
        collector, source = loop.collector, envs.source()
        if collector.pool is None or (envs.disturbed and collector.obs):
            pool = collector.pool or supply.training_pool(source, len(self), run.policy.checker)
            try:
                if collector.obs:
                    loop.attach(pool, source.facts)
                else:
                    collector.hold(pool, source.facts)
            except BaseException:
                collector.pool = None
                pool.close()
                raise
            envs.disturbed = not collector.obs  # so that `learn` attaches them
        return collector
