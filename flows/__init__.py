"""The drivers. They run on the configured Prefect server, or else on Prefect's embedded one."""

import specloop.tasks  # noqa: F401  (turns telemetry off before Prefect is imported)
