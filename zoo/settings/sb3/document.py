"""A YAML file as plain data. No tag in it is ever imported or called."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from zoo.errors import OptionError

MOST_VALUES = 10_000  # in one entry, with its aliases expanded
PYTHON, FAULT = "tag:yaml.org,2002:python/", "!fault"


@dataclass(frozen=True)
class Fault:
    """A placeholder for an unusable value. It is an error only if its entry is the one chosen."""

    reason: str


class Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would silently keep the last value of a key that is set twice."""
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for index, (key, _) in enumerate(node.value):
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                line = key.start_mark.line + 1
                if key.value in lines:
                    reason = f"{key.value} is set twice, on lines {lines[key.value]} and {line}"
                    node.value[index] = key, yaml.ScalarNode(FAULT, f"{reason}. Remove one.")
                lines[key.value] = line
        return node


def _tagged(loader: Loader, tag: str, node: Any) -> Any:
    """RL Zoo writes a trained model's config.yml with a few of Python's tags."""
    kind = tag.removeprefix(PYTHON)
    if kind == "tuple":
        return loader.construct_sequence(node, deep=True)
    if kind == "object/apply:collections.OrderedDict":
        return dict(*loader.construct_sequence(node, deep=True))
    if kind.startswith("name:"):
        return kind.removeprefix("name:")
    line = node.start_mark.line + 1
    return Fault(f"line {line} has the tag {kind}, and a file is never run. Write a plain value.")


Loader.add_constructor(FAULT, lambda loader, node: Fault(str(node.value)))
Loader.add_multi_constructor("", _tagged)
Loader.add_implicit_resolver(  # YAML 1.1 would read 1e-3 and 2.5e4 as strings
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), None
)


def read(path: Path) -> dict[Any, Any]:
    try:
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        found = _parsed(data.decode("utf-16" if is_wide else "utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise OptionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        where = f", on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise OptionError(f"{path} is not valid YAML{where}: {error.problem}.") from error
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
    ) as error:
        raise OptionError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from error
    if not isinstance(found, dict) or not found:
        raise OptionError(f"{path} must hold an entry of settings for each environment id.")
    return found


def _parsed(text: str) -> Any:
    """Parse YAML. It forbids most tabs, so retry with them as spaces if that is unambiguous."""
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError:
        if "\t" not in text:
            raise
    indents = [re.match(r"[ \t]*(?=[^\s#])", line) for line in text.splitlines()]
    tabbed = [number for number, x in enumerate(indents, 1) if x and "\t" in x[0]]
    if tabbed and any(x and x[0].startswith(" ") for x in indents):
        raise ValueError(f"line {tabbed[0]} is indented with a tab, and others with spaces")
    return yaml.load(text.expandtabs(4), Loader)


def check_usable(entry: Any) -> None:
    ahead = [entry]
    for _ in range(MOST_VALUES):
        if not ahead:
            return
        value = ahead.pop()
        if isinstance(value, Fault):
            raise OptionError(value.reason)
        if isinstance(value, dict):
            ahead += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            ahead += value
    raise OptionError(f"it has over {MOST_VALUES:,} values. Does an anchor contain itself?")
