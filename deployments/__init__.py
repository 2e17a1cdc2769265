"""Running campaigns from a Prefect server."""

from specloop.deployments.schedule import scheduled

__all__ = ["scheduled"]
