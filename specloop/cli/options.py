"""Command-line options made from the settings models, so that each is described once."""

import argparse
import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from specloop.schemas.base import Settings, nearest
from specloop.schemas.errors import InputError

_UNIT = re.compile(r"_(k|cm1|fs|ev|percent)$|(?<=every)_(minutes)$")

Commands = Any  # what `add_subparsers` returns, which argparse keeps private


@dataclass(frozen=True)
class Output:
    """What a command has to say: one JSON object, or the same for a person."""

    data: dict[str, Any]
    text: str

    def show(self, arguments: argparse.Namespace) -> None:
        print(json.dumps(self.data) if arguments.json else self.text, flush=True)


class Parser(argparse.ArgumentParser):
    """Errors are one line, and name the nearest option or command to a mistyped one."""

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        if not args and self._subparsers:
            self.print_help()
            self.exit(2)
        options = self._option_string_actions
        for word in (args or ()) if self.get_default("run") else ():
            name = word.partition("=")[0]
            if re.fullmatch(r"--[\w-]+", name) and name not in options:
                self.error(f"there is no option {name}; the nearest is {nearest(name, options)}")
        return super().parse_known_args(args, namespace)

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            self.error(f"there is no {value!r}; the nearest is {nearest(value, action.choices)!r}")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], Output | None], example: str
) -> Parser:
    """A command whose help is the docstring of `run`."""
    parser: Parser = commands.add_parser(
        name,
        help=run.__doc__,
        description=run.__doc__,
        epilog=f"example:\n  specloop {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)
    return parser


def add_campaign_folder(parser: Parser) -> None:
    text = "the campaign folder: a new one, or one to go on from"
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=text)


def flag(name: str) -> str:
    """`temperature_k` is `--temperature`: the unit is in the help."""
    return "--" + _UNIT.sub("", name).replace("_", "-")


def add_settings(
    parser: Parser, kind: type[Settings], *, without: Collection[str] = (), title: str = "settings"
) -> None:
    group = parser.add_argument_group(title)
    for name, text in kind.explained().items():
        if name in without:
            continue
        field = kind.model_fields[name]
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
        return unit[0][1:].upper()
    return "FILE" if "Path" in annotation else "TEXT" if "str" in annotation else "N"


def given(arguments: argparse.Namespace, kind: type[Settings]) -> dict[str, Any]:
    """The settings of `kind` that the user typed."""
    return {name: value for name, value in vars(arguments).items() if name in kind.model_fields}


def wrote(*paths: object) -> Output:
    names = [str(path) for path in paths]
    return Output({"files": names}, "\n".join(f"Wrote {name}" for name in names))
