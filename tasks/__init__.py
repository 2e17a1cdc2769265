"""Thin Prefect tasks: each opens the campaign by its path, calls `core`, and saves.

The folder is the record, so no task is cached or persisted by Prefect. Prefect reads its
environment when it is imported, and its servers inherit it, so the environment is set here.
"""

import os

HEARTBEAT_SECONDS = 30  # the watchdog crashes a run that misses three
ENVIRONMENT = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
}

os.environ.update(ENVIRONMENT)
# For a flow that is called directly, with no server configured.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
