"""A campaign that is run again at intervals."""

from datetime import timedelta
from pathlib import Path

# First, because it turns telemetry off before Prefect is imported.
from specloop.flows.campaign import run_campaign  # isort: skip

from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType


def scheduled(file: Path, *, minutes: float) -> RunnerDeployment:
    """A deployment for `prefect.serve`. It runs from the installed package, one run at a time."""
    return RunnerDeployment.from_flow(
        run_campaign,
        name=file.stem,
        interval=timedelta(minutes=minutes),
        parameters={"file": str(file.resolve())},
        concurrency_limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
