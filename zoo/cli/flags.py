"""Flags, derived from the options' declarations."""

import argparse
import ast
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm
from zoo.cli import COMMANDS, EXAMPLES, hints
from zoo.cli.describing import allowed, default_text, is_switch, shown
from zoo.envs.trust import Untrusted
from zoo.errors import OptionError
from zoo.settings.arguments import nested, overlaid
from zoo.settings.config import TABLES, blaming, or_none, read_config
from zoo.settings.options import Options

OWN_FLAGS = ("total_steps", "env_kwargs", "encoder_kwargs", "wrappers")
MAIN_OPTIONS = (
    *("seed", "preset", "learning_rate", "n_envs"),
    *("log_info", "stop_at", "init_from"),
)


class Formatter(argparse.RawDescriptionHelpFormatter):
    """The usage line leaves the flags out, since a run has about eighty."""

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        needed = [action for action in actions if action.required or not action.option_strings]
        flags = argparse.Action([], "options", nargs="?", metavar="OPTIONS")
        super().add_usage(usage, [*needed, flags], [], prefix)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, **settings: Any) -> None:
        summary = COMMANDS[command]
        description = f"{summary[0].upper()}{summary[1:]}."
        if examples := EXAMPLES.get(command):
            description += "\n\nfor example:" + "".join(f"\n  zoo {command} {x}" for x in examples)
        settings |= {"formatter_class": Formatter, "allow_abbrev": False}
        super().__init__(f"zoo {command}", description=description, **settings)
        self.algorithms: Sequence[str] | None = None  # set if the command takes a new run's options
        self.opens_a_run = False

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}. See `{self.prog} --help`.")

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """Like parse_args, but the error for an unknown flag suggests the nearest known one."""
        words = [_with_hyphens(word) for word in words]
        for word in words:
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in self._option_string_actions:
                raise OptionError(self._refusal(flag))
        return self.parse_intermixed_args(_glue_negatives(words))

    def _refusal(self, flag: str) -> str:
        if owners := hints.algorithms_with(flag):
            if self.opens_a_run:
                return hints.fixed_in_a_saved_run(flag, self.prog)
            if self.algorithms is not None:
                return hints.of_other_algorithms(flag, owners, self.algorithms)
        hint = hints.nearest(flag, self._option_string_actions) or f" See `{self.prog} --help`."
        return f"Unknown option {flag}.{hint}"


def _with_hyphens(word: str) -> str:
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def _glue_negatives(words: list[str]) -> list[str]:
    """Join a negative value to its flag with "=", since argparse mistakes -1e-3 for a flag."""
    glued: list[str] = []
    for word in words:
        if (
            glued
            and glued[-1].startswith("--")
            and word[:1] == "-"
            and word[1:2] in tuple("0123456789.")
        ):
            glued[-1] += f"={word}"
        else:
            glued.append(word)
    return glued


def _is_list(annotation: Any) -> bool:
    return get_origin(annotation) is tuple or any(map(_is_list, get_args(annotation)))


def add_options(
    parser: Parser,
    fields: dict[str, FieldInfo],
    names: Iterable[str] = (),
    kind: type[Algorithm[Any]] | None = None,
) -> None:
    """Add a flag for each option. MAIN_OPTIONS go with the command's own flags, first in help."""
    others = parser.add_argument_group("options of the run")
    for name in names or [name for name in fields if name not in OWN_FLAGS]:
        group = parser if name in MAIN_OPTIONS and not names else others
        field, flag = fields[name], name.replace("_", "-")
        default = default_text(kind, name) if kind else shown(field.default)
        notes = "; ".join(filter(None, [allowed(field), "" if names else f"default {default}"]))
        text = (f"{field.description} [{notes}]" if notes else f"{field.description}").replace(
            "%", "%%"
        )
        common: dict[str, Any] = {"dest": f"option.{name}", "default": argparse.SUPPRESS}
        if is_switch(field):
            group.add_argument(
                f"--{flag}", nargs="?", const=True, metavar="BOOL", help=text, **common
            )
            group.add_argument(
                f"--no-{flag}", action="store_false", help=argparse.SUPPRESS, **common
            )
        else:
            count = "+" if _is_list(field.annotation) else None
            group.add_argument(f"--{flag}", nargs=count, metavar="V", help=text, **common)


def given_options(found: argparse.Namespace) -> dict[str, Any]:
    options = {}
    for key, value in vars(found).items():
        if key.startswith("option."):
            options[key.removeprefix("option.")] = or_none(
                " ".join(value) if isinstance(value, list) else value
            )
    for table in TABLES:
        if pairs := getattr(found, table, None):
            options[table] = keyword_arguments(pairs, table)
    return options


def keyword_arguments(words: Sequence[str], option: str = "env_kwargs") -> dict[str, Any]:
    """Parse key=value, outer.inner=value or a JSON object. A non-literal value stays a string."""
    keywords: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if word.lstrip().startswith("{") and isinstance(whole := literal(word), dict):
            keywords = overlaid(keywords, whole)
        elif equals and key.partition(".")[0].isidentifier() and all(key.split(".")):
            keywords = overlaid(keywords, nested({key: literal(text)}))
        else:
            raise OptionError(
                f"--{option.replace('_', '-')} takes key=value, not {word!r}. A key is the name "
                "of an argument, or name.key for an entry of a dictionary."
            )
    return keywords


def literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError):
            continue
    return text


def add_wrappers(parser: Parser, dest: str, text: str) -> None:
    settings: dict[str, Any] = {"action": "append", "default": argparse.SUPPRESS, "metavar": "W"}
    parser.add_argument("--wrapper", "--wrappers", dest=dest, help=text, **settings)


def add_env_kwargs(parser: Parser, text: str) -> None:
    parser.add_argument("--env-kwargs", nargs="+", action="extend", metavar="K=V", help=text)


def add_encoder_kwargs(parser: Parser, text: str) -> None:
    parser.add_argument("--encoder-kwargs", nargs="+", action="extend", metavar="K=V", help=text)


def training_parser(
    command: str,
    words: Sequence[str],
    steps: str = "the preset's, else 100,000",
    algorithms: Sequence[str] = (),
    lead: Callable[[Parser], None] = lambda parser: None,
) -> Parser:
    """A parser for ALGO ENV and the options of the algorithm named in `words` or the config file.

    `lead` adds the command's own flags, which help shows first.
    """
    parser = Parser(command, epilog=f"`zoo {command} ALGO --help` adds that algorithm's options.")
    parser.add_argument("algorithm", metavar="ALGO", nargs="?", help=", ".join(registry.ALGORITHMS))
    parser.add_argument(
        "env", metavar="ENV", nargs="?", help="a Gymnasium id, module:Id or module:Class"
    )
    lead(parser)
    parser.add_argument(
        "--config", metavar="F", help="a TOML or RL Zoo YAML file of options; flags override it"
    )
    parser.add_argument(
        "--steps",
        "--total-steps",
        dest="option.total_steps",
        default=argparse.SUPPRESS,
        metavar="N",
        help=f"environment steps [default: {steps}]",
    )
    add_env_kwargs(parser, "arguments for the environment")
    add_encoder_kwargs(parser, "arguments for the encoder's class")
    add_wrappers(parser, "wrappers", "module:Class(key=value); repeat it, innermost first")
    fields = dict(Options.model_fields)
    parser.algorithms = algorithms or [*filter(None, [_algorithm_named(words)])]
    kinds = [registry.algorithm(name) for name in parser.algorithms]
    for kind in kinds:
        fields |= kind.options_type.model_fields
    add_options(parser, fields, kind=kinds[0] if len(kinds) == 1 else None)
    return parser


def training_options(found: argparse.Namespace) -> dict[str, Any]:
    return given_options(found) | ({"wrappers": found.wrappers} if "wrappers" in found else {})


def _algorithm_named(words: Sequence[str]) -> str | None:
    if words and not words[0].startswith("-"):
        return registry.algorithm_name(words[0])
    if named := [word for word in words if word.lower() in registry.ALGORITHMS]:
        return named[0]
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--config", nargs="?")
    config = peek.parse_known_args(words)[0].config
    name = read_config(config).get("algorithm") if config else None
    with blaming(config):
        return name and registry.algorithm_name(name)


def add_saved_run(parser: Parser) -> None:
    parser.opens_a_run = True
    parser.add_argument("directory", metavar="DIR", help="a run directory")
    parser.add_argument(
        "--backend", metavar="B", help="torch or tensorflow (tf) [default: the run's]"
    )
    parser.add_argument(
        "--env", metavar="ENV", help="the environment, if it is not a registered id"
    )
    add_wrappers(parser, "wrappers", "each wrapper that the run was trained with")
    add_own_code(parser)
    parser.add_argument(
        "--allow-env-change",
        action="store_true",
        help="continue even if the environment differs from the one that the run trained on",
    )


def add_own_code(parser: Parser) -> None:
    parser.add_argument("--algorithm", metavar="A", help="module:Class, if it is your own")
    parser.add_argument("--encoder", metavar="E", help="file:Class, if it is your own")
    add_encoder_kwargs(parser, "arguments for the encoder's class [default: the run's]")


def given_code(found: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `zoo.load` that say which code a saved run may use."""
    names = ("env", "wrappers", "algorithm", "encoder", "allow_env_change")
    code = {name: getattr(found, name) for name in names if hasattr(found, name)}
    if found.encoder_kwargs:
        code["encoder_kwargs"] = keyword_arguments(found.encoder_kwargs, "encoder_kwargs")
    return code


@contextmanager
def as_typed(command: str, words: Sequence[str]) -> Iterator[None]:
    """Reword an `Untrusted` error as the command to type, with the flags that name the code."""
    try:
        yield
    except Untrusted as error:
        raise error.as_command(["zoo", command, *words]) from None


def count(text: str) -> int:
    """An argparse type for counts, which also accepts 1e6."""
    value = float(text)
    if not value.is_integer() or value < 0:
        raise ValueError(text)
    return int(value)
