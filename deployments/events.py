"""The event that says that an inbox has changed."""

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.events import Event

ARRIVED = "specloop.inbox.changed"


def inbox_resource(name: str) -> dict[str, str | list[str]]:
    return {"prefect.resource.id": f"specloop.inbox.{name}"}


def announce_arrival(name: str) -> None:
    """Unless a run is already waiting to start, which will see this change as well.

    It is posted directly, for `emit_event` is silent about a wrong password or a lost server.
    """
    event = Event.model_validate({"event": ARRIVED, "resource": inbox_resource(name)})
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(f"specloop-inbox/{name}")
        waiting = {
            "deployment_id": {"any_": [deployment.id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
        }
        if not client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(waiting), limit=1
        ):
            client.request("POST", "/events", json=[event.model_dump(mode="json")])
