"""States and times: from the file where it says them, from the settings where it does not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from specloop.schemas.errors import InputError
from specloop.schemas.xas import ReadSettings, state_name


def named_states(
    path: Path, found: Sequence[object], settings: ReadSettings, own: Sequence[str] | None = None
) -> np.ndarray:
    """A name for each frame, from a name, a number counted from 1, or None.

    `own` has the names that the file's companions give to its numbers.
    """
    names = settings.states or own
    table = {value: _name(path, value, names) for value in set(found)}
    return np.array([table[value] for value in found])


def _name(path: Path, value: object, names: Sequence[str] | None) -> str:
    if value is None:
        if names is None or len(names) != 1:
            raise InputError(f"{path}: a frame names no state; give the one state, as --states S1")
        return names[0]
    text = str(value).strip()
    if not text.isdecimal():
        try:
            return state_name(text)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
    if names is None or not 1 <= int(text) <= len(names):
        raise InputError(
            f"{path}: nothing says which state the number {text} is; name them in order, counting "
            "from 1, as in --states S0,S1,S2"
        )
    return names[int(text) - 1]


def times_fs(path: Path, found: Sequence[object], settings: ReadSettings) -> np.ndarray:
    if any(value is None for value in found):
        if settings.time_step_fs is None and len(found) > 1:
            raise InputError(f"{path}: a frame has no time_fs; give --time-step in fs")
        return (settings.time_step_fs or 0.0) * np.arange(len(found))
    try:
        return np.array(found, float)
    except ValueError as error:
        raise InputError(f"{path}: a time is no number ({error}); mend it") from None
