"""The steps of the 2DES loop."""

from pathlib import Path

from specloop.core.twodes import ingest
from specloop.core.twodes.campaign import TwoDCampaign
from specloop.core.twodes.instruments import Instrument
from specloop.core.twodes.scan import Scan
from specloop.schemas.twodes import FitResult, TwoDSettings
from specloop.tasks.step import step


@step
def ingest_spectra(folder: Path, settings: TwoDSettings) -> None:
    ingest.ingest(folder, settings.model_dump())


@step
def choose_delays(folder: Path) -> list[float]:
    return TwoDCampaign(folder).ask()


@step
def measure(instrument: Instrument, t2_fs: float) -> Scan:
    return instrument.measure(t2_fs)


@step
def record_spectrum(folder: Path, scan: Scan, source: str) -> None:
    TwoDCampaign(folder).tell(scan, source)


@step
def fit_committee(folder: Path) -> None:
    TwoDCampaign(folder).fit()


@step
def report_2des(folder: Path) -> FitResult:
    return TwoDCampaign(folder).finish()
