"""Reads the Python in an RL Zoo file, such as "dict(activation_fn=nn.ReLU)", without running it."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from zoo.errors import OptionError

ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda base, exponent: float(base) ** exponent,
}
LONGEST_LIST = 1000


def read(key: str, value: Any) -> Any:
    """Parse a string as data, keeping names like nn.ReLU as strings. Other values pass through."""
    if not isinstance(value, str):
        return value
    try:
        return _value(ast.parse(f"({value}\n)", mode="eval").body)
    except SyntaxError as error:
        raise OptionError(f"{key} cannot be read: {error.msg}, in {value!r}.") from None
    except (ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise OptionError(
            f"{key} cannot be read: {error}. A settings file is never run, so write only numbers, "
            "text, lists, dict(...) and the names of classes."
        ) from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return _mapping([(_value(k), _value(x)) for k, x in zip(keys, values, strict=True)])
        case ast.Call(ast.Name("dict"), [], keywords) if all(each.arg for each in keywords):
            return _mapping([(each.arg, _value(each.value)) for each in keywords])
        case ast.Call(ast.Name("int" | "float" as kind), [number], []):
            return (int if kind == "int" else float)(_value(number))
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name() | ast.Attribute() as owner, name):
            return f"{_value(owner)}.{name}"
        case ast.UnaryOp(ast.USub(), number):
            return -_value(number)
        case ast.BinOp(left, sign, right) if type(sign) in ARITHMETIC:
            return _calculated(ARITHMETIC[type(sign)], _value(left), _value(right))
    raise ValueError(f"{'**' if node is None else ast.unparse(node)} is code")


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    keys = [key for key, _ in pairs]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"{twice[0]} is set twice")
    return dict(pairs)


def _calculated(function: Callable[[Any, Any], Any], *operands: Any) -> Any:
    """Do arithmetic on numbers, or on lists of numbers such as [256] * 3."""
    lists = [x for x in operands if isinstance(x, list)]
    numbers = [x for x in operands if not isinstance(x, list)] + [x for xs in lists for x in xs]
    if not all(isinstance(x, int | float) for x in numbers):
        raise ValueError("it does arithmetic on something other than numbers")
    counts = [x for x in operands if not isinstance(x, list)]
    if lists and len(lists[0]) * max(counts, default=1) > LONGEST_LIST:
        raise ValueError(f"it makes a list of over {LONGEST_LIST:,} entries")
    return function(*operands)
