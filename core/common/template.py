"""TOML for a person to edit, in which every setting is explained."""

import textwrap
from collections.abc import Mapping
from typing import Any

import tomli_w

from specloop.schemas.base import Settings


def explained(kind: type[Settings], values: Mapping[str, Any]) -> str:
    """The settings in `values` come first. The others are comments, with their defaults."""
    lines, descriptions = [], kind.explained()
    for name in sorted(descriptions, key=lambda name: values.get(name) is None):
        default = kind.model_fields[name].get_default()
        if values.get(name) is not None:
            setting = _assignment(name, values[name])
        elif isinstance(default, int | float | str | tuple):
            setting = f"# {_assignment(name, default)}"
        else:
            setting = f"# {name} ="
        comment = textwrap.fill(descriptions[name], 98, initial_indent="# ", subsequent_indent="# ")
        lines += ["", comment, setting]
    return "\n".join(lines) + "\n"


def _assignment(name: str, value: object) -> str:
    return tomli_w.dumps({name: value}, indent=0).replace(",\n]", "]").replace("\n", "")
