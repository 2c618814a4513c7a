"""What defines a run. It is never changed: a decision gives a new plan."""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any, Self

from zoo.seam import State
from zoo.settings.options import Options, validate


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Plan:
    algorithm: str
    backend: str
    env_id: str | None  # None for a function or an instance
    env_name: str
    observation_space: State  # as JSON
    action_space: State
    masked: bool
    options: Options
    fingerprint: State | None  # of the environment; format 1 has none
    preset: str | None = None
    least_steps: int = 0  # the preset's length: the least that total_steps becomes, if not given
    id: str = field(default_factory=new_id)
    has_eval_env: bool = False
    automatic: tuple[str, ...] = ()  # the options that were left for the run to decide
    extensions: int = 0  # how often it was made longer
    open_ended: bool = False  # see `zoo.settings.schedules.Progress`
    origin: str | None = None  # where its weights came from, if not from its own training alone
    encoder: State | None = None  # of the user's own: see `zoo.training.own.record`

    def with_options(self, **values: Any) -> Self:
        return replace(self, options=self.options.model_copy(update=values))

    def decided(self, **values: Any) -> Self:
        """With values for options that were left open. They are saved with the run."""
        automatic = tuple(sorted({*self.automatic, *values}))
        return replace(self.with_options(**values), automatic=automatic)

    def to_json(self) -> State:
        return vars(self) | {
            "options": self.options.model_dump(mode="json"),
            "automatic": list(self.automatic),
        }

    @classmethod
    def from_json(cls, data: State, options_type: type[Options]) -> Self:
        options = validate(options_type, data["options"])
        parsed: State = {"options": options, "automatic": tuple(data["automatic"])}
        return cls(**data | parsed)
