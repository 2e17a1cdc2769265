"""Both loops in a chain, from one campaign file."""

import logging
from contextlib import ExitStack
from pathlib import Path

from prefect import flow
from prefect.runtime import deployment

from specloop.core.common.campaign_file import read_campaign_file
from specloop.core.common.store import Half
from specloop.flows.twodes import twodes_loop
from specloop.flows.xas import xas_loop
from specloop.schemas.campaign import CampaignResult
from specloop.schemas.errors import CampaignBusyError
from specloop.tasks.twodes import ingest_spectra
from specloop.tasks.xas import ingest_trajectories

log = logging.getLogger(__name__)


@flow(name="specloop-campaign", persist_result=False)
def run_campaign(
    file: Path, overrides: dict[str, int | str] | None = None, has_pool: bool = False
) -> CampaignResult:
    """Ingest, fit the committee, choose t₂, and train the XAS surrogate.

    Both halves are ingested first, so that a fault in either shows before anything is spent.
    """
    campaign, result = read_campaign_file(file), CampaignResult()
    out, twodes, xas = campaign.out, campaign.twodes, campaign.xas
    with ExitStack() as twodes_turn, ExitStack() as xas_turn:
        twodes = twodes if twodes and _takes_turn(twodes_turn, Half(out, "2des")) else None
        xas = xas if xas and _takes_turn(xas_turn, Half(out, "xas")) else None
        if twodes:
            ingest_spectra(out, twodes.model_copy(update=overrides))
        if xas:
            ingest_trajectories(out, xas.model_copy(update=overrides), has_pool)
        if twodes:
            result.twodes = twodes_loop.fn(out)
            twodes_turn.close()
        if xas:
            result.xas = xas_loop.fn(out, has_pool)
    return result


def _takes_turn(turn: ExitStack, half: Half) -> bool:
    """A run by hand is refused a busy half. A scheduled one leaves it to the run that has it."""
    try:
        turn.enter_context(half.writing())
    except CampaignBusyError:
        if deployment.id is None:
            raise
        log.info("Another run is at work on the %s half, so this one leaves it alone", half.name)
        return False
    return True
