"""The plan: everything that defines a run. It is immutable, so a change makes a new plan."""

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
    env_id: str | None  # None if the environment was given as a function or an instance
    env_name: str
    observation_space: State  # as JSON
    action_space: State
    masked: bool
    options: Options
    fingerprint: State | None  # of the environment; None in checkpoint format 1
    preset: str | None = None
    least_steps: int = 0  # the preset's total_steps: the minimum if the user gave none
    id: str = field(default_factory=new_id)
    has_eval_env: bool = False
    automatic: tuple[str, ...] = ()  # the options whose values were chosen automatically
    extensions: int = 0  # how many times the run was extended
    open_ended: bool = False  # see `zoo.settings.schedules.Progress`
    origin: str | None = None  # where its weights came from, if not from its own training alone
    encoder: State | None = None  # describes the user's encoder: see `zoo.training.own.record`

    def with_options(self, **values: Any) -> Self:
        return replace(self, options=self.options.model_copy(update=values))

    def decided(self, **values: Any) -> Self:
        """A plan with automatically chosen values for unset options, to be saved with the run."""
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
