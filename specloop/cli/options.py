"""Command-line options made from the settings models, so that each is described once."""

import argparse
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from inspect import get_annotations
from typing import Any, NoReturn

from specloop.schemas.base import Settings
from specloop.schemas.errors import InputError

_UNIT = re.compile(r"_(k|cm1|fs|ev|percent)$")

Commands = Any  # what `add_subparsers` returns, which argparse keeps private


@dataclass(frozen=True)
class Output:
    """What a command has to say: one JSON object, or the same for a person."""

    data: dict[str, Any]
    text: str


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], Output], example: str
) -> Parser:
    """A command whose help is the docstring of `run`."""
    parser: Parser = commands.add_parser(
        name,
        help=run.__doc__,
        description=run.__doc__,
        epilog=f"example: specloop {example}",
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)
    return parser


def flag(name: str) -> str:
    """`temperature_k` is `--temperature`: the unit is in the help."""
    return "--" + _UNIT.sub("", name).replace("_", "-")


def add_settings(
    parser: Parser, kind: type[Settings], *, without: Collection[str] = (), title: str = "settings"
) -> None:
    group = parser.add_argument_group(title)
    # A model's own settings come before those that it inherits.
    for name in dict.fromkeys(name for base in kind.__mro__ for name in get_annotations(base)):
        if name in without or (field := kind.model_fields.get(name)) is None:
            continue
        text = str(field.description)
        if isinstance(field.default, int | float | str):
            text += f" Default: {field.default}."
        if _UNIT.search(name):
            text += f" [{name}]"
        group.add_argument(
            flag(name),
            dest=name,
            metavar=_placeholder(name, str(field.annotation)),
            default=argparse.SUPPRESS,
            help=text.replace("%", "%%"),
        )


def _placeholder(name: str, annotation: str) -> str:
    if "tuple[float, float]" in annotation:
        return "LO:HI"
    if "tuple" in annotation:
        return "LIST"
    if choices := re.search(r"Literal\[(.*?)\]", annotation):
        return choices[1].replace("'", "").replace(", ", "|")
    if unit := _UNIT.search(name):
        return unit[1].upper()
    return "FILE" if "Path" in annotation else "TEXT" if "str" in annotation else "N"


def given(arguments: argparse.Namespace, kind: type[Settings]) -> dict[str, Any]:
    """The settings of `kind` that the user typed."""
    return {name: value for name, value in vars(arguments).items() if name in kind.model_fields}


def table(rows: list[list[str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"  {name:<{width}}  {value}" for name, value in rows)


def wrote(*paths: object) -> Output:
    names = [str(path) for path in paths]
    return Output({"files": names}, "\n".join(f"Wrote {name}" for name in names))
