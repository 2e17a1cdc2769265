"""What a run leaves in Prefect's UI: the words and tables of its part of the report."""

import re

from prefect.artifacts import create_markdown_artifact

from specloop.core.common.report import stored_section
from specloop.core.common.store import REPORT, Half
from specloop.schemas.campaign import deployed_name
from specloop.schemas.report import TextTable

_MOST_ROWS = 60


def leave(half: Half) -> None:
    """Each key keeps its versions, so the UI shows a campaign's latest and its past."""
    section = stored_section(half)
    assert section is not None
    tables = [_table(table) for table in section.tables]
    report = _plain(f"Report: {half.root / REPORT}")
    parts = {"summary": (section.verdict, [*tables, report]), "next-step": (section.next_step, [])}
    if section.convergence is not None:
        gist = "; ".join(f"{name}: {value}" for name, value in section.headlines.items())
        parts["convergence"] = (gist, [_table(section.convergence)])
    for name, (gist, rest) in parts.items():
        text = "\n\n".join([f"## {section.title}: {name.replace('-', ' ')}", _plain(gist), *rest])
        key = f"{deployed_name(half.root)}-{half.name}-{name}"
        create_markdown_artifact(text, key, description=_plain(gist))


def _table(table: TextTable) -> str:
    header = table.header or ["quantity", "value"]
    rows = [header, *table.rows[-_MOST_ROWS:]]
    lines = [f"| {' | '.join(map(_plain, row))} |" for row in rows]
    lines.insert(1, "|" + " --- |" * len(header))
    return "\n".join([f"### {_plain(table.title)}", "", *lines])


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|&#~!$]", r"\\\g<0>", " ".join(text.split()))
