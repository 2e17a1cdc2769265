"""One loop's part of the report."""

from typing import Any

from specloop.schemas.base import Record


class Figure(Record):
    title: str
    plot: dict[str, Any]  # Plotly's JSON: data and layout
    wide: bool = False


class TextTable(Record):
    title: str
    header: list[str] = []
    rows: list[list[str]]


class Section(Record):
    title: str
    verdict: str
    sound: bool
    tables: list[TextTable]
    figures: list[Figure]
