"""Starting a 2DES campaign, or bringing one up to date with its settings and files."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from specloop.core.common.device import choose_device
from specloop.core.common.store import Half
from specloop.core.twodes import measurements
from specloop.core.twodes.design import OVERLAP_FS
from specloop.core.twodes.extras import Extras
from specloop.core.twodes.paper import require_published_data
from specloop.core.twodes.readers.scans import read_scan, require_signal, rows_for
from specloop.core.twodes.scan import Scan
from specloop.schemas.errors import InputError
from specloop.schemas.twodes import TwoDHistory, TwoDSettings

log = logging.getLogger(__name__)


def ingest(root: Path, changes: Mapping[str, Any]) -> None:
    """Lay `changes` over the stored settings and take in their files. Errors change nothing."""
    half = Half(root, "2des")
    # Checked before the lock is taken, so that bad input does not even create the folder.
    with half.writing() if half.started else nullcontext():
        settings = half.updated_settings(TwoDSettings, changes)
        choose_device(settings.device)
        history = half.record("history.json", TwoDHistory) or TwoDHistory()
        new: dict[str, Scan] = {}
        scans = []
        if settings.data is not None and (
            settings.data.exists() or not history.measurements or _is_new(half, settings)
        ):
            scans.append(whole := read_scan(settings.data, settings.mapping))
            wanted = chosen_delays(whole, settings, settings.data)
            listed, new = measurements.merged(
                half, history.measurements, wanted, str(settings.data)
            )
            history.measurements = measurements.only(listed, whole, wanted)
        if settings.replay is not None and (settings.replay.exists() or changes.get("replay")):
            scans.append(_offered(half, history, settings, settings.replay))
        if not scans and history.measurements:
            scans.append(measurements.load(half, history.measurements[0]))
        if not scans and settings.absorption is None:
            raise InputError(
                "data: nothing to fit; give 2D spectra, a scan to replay or --absorption"
            )
        temperature = temperature_of(settings, scans[0] if scans else None)
        stored = Extras.load(half / "extras.h5") if half.started else None
        extras = Extras.read(settings, scans[0].layout if scans else None, temperature, stored)
        if settings.method == "paper":
            require_published_data(extras.experiment(scans[0] if scans else None, temperature))
        with half.writing():
            for name, scan in new.items():
                scan.dataset().save(half / name)
            extras.dataset.save(half / "extras.h5")
            history.temperature_k, history.pending_t2_fs = temperature, []
            half.save_record("history.json", history)
            half.save_settings(settings)


def chosen_delays(whole: Scan, settings: TwoDSettings, path: Path) -> Scan:
    """Those asked for or else all, less pulse overlap where the pulses are known to be real."""
    if settings.t2 is not None:
        rows = rows_for(whole, settings.t2, path)
    else:
        real_pulses = OVERLAP_FS if settings.laser else 0.0
        overlap = real_pulses if settings.overlap_fs is None else settings.overlap_fs
        rows = np.flatnonzero(whole.t2_fs >= overlap).tolist()
        if not rows:
            raise InputError(f"{path}: every delay is within pulse overlap; lower --overlap")
        if len(rows) < len(whole.t2_fs):
            log.info("2DES: delays before %g fs are left out as pulse overlap", overlap)
    wanted = whole.take(rows)
    require_signal(wanted, path)
    return wanted


def temperature_of(settings: TwoDSettings, scan: Scan | None) -> float:
    kelvin = settings.temperature_k or (scan.temperature_k if scan else None)
    if kelvin is None:
        source = settings.data or settings.replay or settings.absorption or "the data"
        raise InputError(f"{source}: gives no temperature_K; give --temperature in K")
    return kelvin


def _is_new(half: Half, settings: TwoDSettings) -> bool:
    """Whether the file or the choice from it has changed, so that it must be there to be read."""
    before = half.settings(TwoDSettings)
    return (before.data, before.t2, before.mapping) != (
        settings.data,
        settings.t2,
        settings.mapping,
    )


def _offered(half: Half, history: TwoDHistory, settings: TwoDSettings, path: Path) -> Scan:
    """Note which delays a recorded scan offers, and check that it is this campaign's."""
    scan = read_scan(path, settings.mapping)
    start = scan.take(rows_for(scan, settings.start, path))
    require_signal(start, path)
    if len(start.t2_fs) > settings.budget:
        raise InputError(
            f"budget: {settings.budget} is less than the {len(start.t2_fs)} delays to start"
        )
    rows = rows_for(scan, settings.candidates, path) if settings.candidates else slice(None)
    history.offered_t2_fs = scan.t2_fs[rows].tolist()
    known = [row for one in history.measurements if (row := scan.row_of(one.t2_fs)) is not None]
    again = scan.take(sorted({*known, *rows_for(scan, settings.start, path)}))
    if history.measurements:
        # Refuses another sample; a changed recording's delays drop out, to be measured anew.
        listed, new = measurements.merged(half, history.measurements, again, str(path))
        history.measurements = [entry for entry in listed if entry.file not in new]
    return start
