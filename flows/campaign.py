"""Both loops in a chain, from one campaign file."""

from pathlib import Path

from prefect import flow

from specloop.core.common.campaign_file import read_campaign_file
from specloop.flows.twodes import twodes_loop
from specloop.flows.xas import xas_loop
from specloop.schemas.campaign import CampaignResult
from specloop.tasks.twodes import ingest_spectra
from specloop.tasks.xas import ingest_trajectories


@flow(name="specloop-campaign", persist_result=False)
def run_campaign(file: Path, overrides: dict[str, int | str] | None = None) -> CampaignResult:
    """Ingest, fit the committee, choose t₂, and train the XAS surrogate.

    Both halves are ingested first, so that a fault in either shows before anything is spent.
    """
    campaign = read_campaign_file(file)
    if campaign.twodes is not None:
        ingest_spectra(campaign.out, campaign.twodes.model_copy(update=overrides))
    if campaign.xas is not None:
        ingest_trajectories(campaign.out, campaign.xas.model_copy(update=overrides))
    return CampaignResult(
        twodes=None if campaign.twodes is None else twodes_loop(campaign.out),
        xas=None if campaign.xas is None else xas_loop(campaign.out),
    )
