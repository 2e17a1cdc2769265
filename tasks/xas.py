"""The steps of the XAS loop."""

from pathlib import Path

from specloop.core.xas import handover, ingest, outcome
from specloop.core.xas.campaign import XasCampaign
from specloop.core.xas.references import Job, Reference
from specloop.core.xas.results import Result
from specloop.schemas.xas import Stop, XasResult, XasSettings
from specloop.tasks import artifacts
from specloop.tasks.step import step


@step
def ingest_trajectories(folder: Path, settings: XasSettings, has_pool: bool) -> None:
    ingest.ingest(folder, settings.model_dump(), computes_here=settings.place(has_pool) == "local")


@step
def choose_frames(folder: Path) -> list[Job] | Stop:
    handover.collect(folder)
    return XasCampaign(folder).ask()


@step
def compute_reference(reference: Reference, job: Job) -> Result:
    """The one reference task. It returns its result, for the campaign's writer to save."""
    return Result.of(reference, job)


@step
def retrain_and_check(folder: Path) -> None:
    XasCampaign(folder).tell()


@step
def report_xas(folder: Path, stop: Stop, new_calls: int) -> XasResult:
    result = outcome.finish(campaign := XasCampaign(folder), stop, new_calls)
    artifacts.leave(campaign.half)
    return result
