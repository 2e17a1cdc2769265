"""Tables of numbers in text files, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from specloop.core.common.files import read_text, write_atomically
from specloop.schemas.errors import InputError

# In order of trust: a comma may be a decimal mark, and a space may stand beside any separator.
_SEPARATORS = (";", "\t", "|", ",", " ")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eEdD][+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SAMPLE_LINES = 400


@dataclass(frozen=True)
class Table:
    path: Path
    names: tuple[str, ...]  # one for each column, empty where there is no header
    values: np.ndarray  # [row, column]


def read_table(path: Path) -> Table:
    """The block of numbers in a file, with its header. Titles, notes and empty rows are skipped."""
    text = read_text(path).replace("\u2212", "-").replace("\u00a0", " ")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t;,|"')]
    separator = max(_SEPARATORS, key=lambda mark: _numeric_rows(lines[:_SAMPLE_LINES], mark))
    rows = [(number, _cells(line, separator)) for number, line in lines]
    numeric = [index for index, (_, cells) in enumerate(rows) if _is_numeric(cells)]
    if not numeric:
        raise InputError(f"{path}: no rows of numbers; save it as CSV with one number in each cell")
    above = [cells for _, cells in rows[: numeric[0]]]
    end = numeric[-1] + 1
    for edge in (numeric[0] - 1, end):
        if 0 <= edge < len(rows) and len(rows[edge][1]) > 1 and _is_numeric(rows[edge][1][:1]):
            raise _bad_row(path, *rows[edge])
    block = [
        (number, cells)
        for number, cells in rows[numeric[0] : end]
        if not cells[0].startswith("#") and cells not in above
    ]
    width = Counter(len(cells) for _, cells in block).most_common(1)[0][0]
    if width > 2 and len(block[0][1]) == width - 1:
        block[0][1].insert(0, "nan")  # the empty corner of a matrix with its axes in the margins
    for number, cells in block:
        if len(cells) != width or not _is_numeric(cells):
            raise _bad_row(path, number, cells)
    _refuse_ambiguous_commas(path, block)
    numbers = " ".join(" ".join(cells) for _, cells in block).translate(str.maketrans(",dD", ".ee"))
    values = np.array(numbers.split(), dtype=float).reshape(len(block), width)
    return Table(path, _names(above, width), values)


def write_csv(path: Path, columns: Mapping[str, ArrayLike]) -> None:
    """Columns of numbers under their names."""
    buffer = io.BytesIO()
    values = np.column_stack([np.asarray(column, float) for column in columns.values()])
    np.savetxt(buffer, values, fmt="%.8g", delimiter=",", header=",".join(columns), comments="")
    write_atomically(path, buffer.getbuffer())


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        # A unit in brackets belongs to the name before it.
        return [cell.strip('"') for cell in re.split(r"\s+(?![\s(\[])", line.strip())]
    parts = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    cells = [part.strip() for part in parts]
    filled = [index for index, cell in enumerate(cells) if cell] or [0]
    return cells[filled[0] : filled[-1] + 1]


def _is_numeric(cells: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _numeric_rows(lines: list[tuple[int, str]], separator: str) -> int:
    rows = (_cells(line, separator) for _, line in lines)
    return sum(len(cells) > 1 and _is_numeric(cells) for cells in rows)


def _names(above: list[list[str]], width: int) -> tuple[str, ...]:
    """The nearest row of the right width, joined with the one above if it holds units alone."""
    # A comment mark may open the line, but further along % belongs to a name such as %T.
    headers = [[first.lstrip("#% "), *rest] for first, *rest in above]
    headers = [cells[not cells[0] :] for cells in headers]
    headers = [cells for cells in headers if len(cells) == width]
    if len(headers) > 1 and all(len(cell.strip("()[]")) <= 5 for cell in headers[-1]):
        return tuple(" ".join(pair) for pair in zip(*headers[-2:], strict=True))
    return tuple(headers[-1]) if headers else ("",) * width


def _refuse_ambiguous_commas(path: Path, block: list[tuple[int, list[str]]]) -> None:
    """1,250 is a decimal only if some other number shows that the comma is a decimal mark."""
    commas = [(number, cell) for number, cells in block for cell in cells if "," in cell]
    if commas and all(_GROUPED.fullmatch(cell) for _, cell in commas):
        number, cell = commas[0]
        raise InputError(
            f"{path}: line {number}: the comma in {cell} may mark decimals or thousands; "
            "save the numbers with decimal points and no grouping"
        )


def _bad_row(path: Path, number: int, cells: list[str]) -> InputError:
    return InputError(
        f"{path}: line {number}: {' '.join(cells)[:60]!r} is not a full row of plain numbers; "
        "mend or remove it"
    )
