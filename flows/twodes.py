"""2DES: fit a committee → choose t₂ → measure → …"""

from pathlib import Path

from prefect import flow

from specloop.core.common.store import Half
from specloop.core.twodes.instruments import Replay
from specloop.schemas.twodes import FitResult, TwoDSettings
from specloop.tasks.twodes import (
    choose_delays,
    fit_committee,
    measure,
    record_spectrum,
    report_2des,
)


@flow(name="specloop-2des", persist_result=False)
def twodes_loop(folder: Path) -> FitResult:
    """Carry on the 2DES half of a campaign. With no instrument, fit what is there and advise."""
    half = Half(folder, "2des")
    settings = half.settings(TwoDSettings)
    with half.writing():
        if settings.replay is not None:
            instrument = Replay(settings.replay, settings.mapping)
            while delays := choose_delays(folder):
                for t2_fs in delays:
                    record_spectrum(folder, measure(instrument, t2_fs), instrument.name)
                fit_committee(folder)
        else:
            fit_committee(folder)
        return report_2des(folder)
