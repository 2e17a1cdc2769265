"""The drivers. Importing them turns Prefect's telemetry off, and its heartbeats on."""

from specloop.tasks import ENVIRONMENT

__all__ = ["ENVIRONMENT"]
