"""Thin Prefect tasks: each opens the campaign by its path, calls `core`, and saves.

The folder is the record, so no task is cached or persisted by Prefect. Prefect reads its
environment when it is imported, and its servers inherit it, so the environment is set here.
"""

import os

os.environ.update(
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    DO_NOT_TRACK="1",
)
os.environ.setdefault("PREFECT_FLOWS_HEARTBEAT_FREQUENCY", "30")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
