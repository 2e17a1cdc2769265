"""Where a campaign stands, from its folder alone. Neither torch nor Prefect is loaded."""

from pathlib import Path

from specloop.core.common import hdf5
from specloop.core.common.campaign_file import read_campaign_file
from specloop.core.common.report import stored_section
from specloop.core.common.store import HALVES, NEXT_DELAY, REPORT, Half
from specloop.schemas.campaign import HalfStatus, Status
from specloop.schemas.errors import InputError
from specloop.schemas.twodes import NextDelay, TwoDHistory
from specloop.schemas.xas import History, Pending


def status(path: Path) -> Status:
    """`path` is a campaign's folder, or its file."""
    root = read_campaign_file(path).out if path.suffix.lower() == ".toml" else path
    halves = [half for name in HALVES if (half := Half(root, name)).started]
    if not halves:
        raise InputError(f"{root}: holds no campaign; name the folder that a run wrote")
    report = str(root / REPORT) if (root / REPORT).exists() else None
    return Status.model_validate({half.name: _of(half) for half in halves} | {"report": report})


def _of(half: Half) -> HalfStatus:
    section = stored_section(half)
    facts, is_current = _twodes(half) if half.name == "2des" else _xas(half)
    if half.is_being_written:
        return HalfStatus(state="running", verdict="", next_step="", facts=facts)
    if section is None or not is_current:
        step = "Run it again. It goes on from what is stored."
        return HalfStatus(state="unfinished", verdict="", next_step=step, facts=facts)
    facts = section.headlines | facts
    return HalfStatus(
        state="idle", verdict=section.verdict, next_step=section.next_step, facts=facts
    )


def _twodes(half: Half) -> tuple[dict[str, str], bool]:
    history = half.record("history.json", TwoDHistory) or TwoDHistory()
    measured = list(dict.fromkeys(one.t2_fs for one in history.measurements if one.used))
    facts = {"delays measured (fs)": ", ".join(f"{delay:g}" for delay in measured) or "none"}
    for one in history.arrivals:
        if one.outcome in ("waiting", "refused"):
            facts[f"inbox: {one.name}"] = one.cause or "still being written"
    step = half.record(f"../{NEXT_DELAY}", NextDelay)
    return facts, step is None or step.fitted_t2_fs == measured


def _xas(half: Half) -> tuple[dict[str, str], bool]:
    history, finished = History(), len(list((half / "references").glob("*.h5")))
    if (half / "model.h5").exists():
        with hdf5.opened(half / "model.h5") as file:
            history = History.model_validate_json(file.attrs["history"])
    facts, pending = {"calculations": str(finished)}, half.record("pending.json", Pending)
    if pending is not None:
        facts["present batch"] = f"{finished - len(history.calls)} of {len(pending.requests)} done"
    if history.rounds and (found := history.rounds[-1].estimate):
        facts["estimated error of a frame"] = f"{found.percent:.1f}%"
    reported = half.record("history.json", History) or History()
    return facts, pending is None and len(reported.calls) == finished
