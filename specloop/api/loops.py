"""The loops, as Prefect flows. Input is checked first, so a fault shows before a server starts."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from specloop.core.common.campaign_file import read_campaign_file
from specloop.core.common.store import Half
from specloop.schemas.base import Computing
from specloop.schemas.campaign import CampaignResult
from specloop.schemas.errors import InputError
from specloop.schemas.twodes import FitResult
from specloop.schemas.xas import XasResult

log = logging.getLogger(__name__)

T = TypeVar("T")

# Each function imports its own loop: Prefect and the other loop take seconds to load.


def loop_2des(folder: Path, settings: Mapping[str, Any]) -> FitResult:
    from specloop.core.twodes.ingest import ingest

    ingest(folder, settings)
    with Half(folder, "2des").writing():
        from specloop.flows.twodes import twodes_loop

        return _run(twodes_loop, folder)


def run_xas(folder: Path, settings: Mapping[str, Any]) -> XasResult:
    from specloop.core.xas.ingest import ingest

    ingest(folder, settings)
    with Half(folder, "xas").writing():
        from specloop.flows.xas import xas_loop

        return _run(xas_loop, folder)


def run(file: Path, computing: Mapping[str, Any] | None = None) -> CampaignResult:
    """Either half or both, from a campaign file. `computing` overrides its seed and device."""
    overrides = Computing.parse(computing or {}).model_dump(exclude_unset=True)
    read_campaign_file(file)
    from specloop.flows.campaign import run_campaign

    return _run(lambda path: run_campaign(path, overrides), file)


def _run(flow: Callable[[Path], T], path: Path) -> T:
    from prefect.settings import get_current_settings

    url = get_current_settings().api.url
    log.info(
        "Running on %s", "the configured Prefect server" if url else "Prefect's embedded server"
    )
    try:
        return flow(path.resolve())
    except RuntimeError as error:
        if "Failed to reach API" not in str(error):
            raise
        raise InputError(
            "PREFECT_API_URL: no server answers there; start it, or unset this for an embedded one"
        ) from None
