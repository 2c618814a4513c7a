"""An option's allowed values and defaults as text, for help, `zoo list` and the reference."""

import json
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from zoo.algorithms.base import Algorithm
from zoo.settings.schedules import FORMS, as_text


def is_switch(field: FieldInfo) -> bool:
    return bool in (field.annotation, *get_args(field.annotation))


def takes_a_number(field: FieldInfo) -> bool:
    """Whether a union includes float, with or without constraints."""
    return any(float in (x, *get_args(x)) for x in get_args(field.annotation))


def allowed(field: FieldInfo) -> str:
    """An option's choices or range, for help and the reference."""
    for annotation in (field.annotation, *get_args(field.annotation)):
        if get_origin(annotation) is Literal:
            number = ["a number"] * takes_a_number(field)
            return ", ".join([*get_args(annotation), *number])
    if is_switch(field):
        return "true, false"
    if any(getattr(rule, "func", None) is as_text for rule in field.metadata):
        return FORMS
    signs = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
    limits = [
        (sign, getattr(rule, key, None)) for rule in field.metadata for key, sign in signs.items()
    ]
    return ", ".join(f"{sign} {limit}" for sign, limit in limits if limit is not None)


def shown(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, default=str)


def defaults_by_space(kind: type[Algorithm[Any]], name: str) -> dict[str, str]:
    """An option's default under "", and any other that it has for a kind of space."""
    field, has_choices = kind.options_type.model_fields[name], "discrete" in kind.takes
    usual, box, images = (
        shown(kind.defaults(pixels, continuous).get(name, field.default))
        for pixels, continuous in ((False, not has_choices), (False, True), (True, not has_choices))
    )
    others = {" with Box actions": box, " with images": images}
    return {"": usual} | {space: x for space, x in others.items() if x != usual}


def default_text(kind: type[Algorithm[Any]], name: str) -> str:
    return ", ".join(x + space for space, x in defaults_by_space(kind, name).items())
