"""Running campaigns from a Prefect server: schedules, triggers, pools and workers."""

import specloop.flows  # noqa: F401  (turns telemetry off before Prefect is imported)
from specloop.deployments.runs import scheduled

__all__ = ["scheduled"]
