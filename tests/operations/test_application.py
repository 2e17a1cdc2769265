import asyncio
from types import SimpleNamespace

import httpx
from fastapi import FastAPI, Response

from specloop.api import application


def test_a_lone_503_is_retried_at_once_and_a_run_of_them_backs_off(monkeypatch):
    app = application.with_quick_retries(FastAPI())

    @app.get("/{status}")
    def answer(status: int):
        return Response(status_code=status)

    def hint(now, status):
        monkeypatch.setattr(application, "time", SimpleNamespace(monotonic=lambda: now))
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        return asyncio.run(client.get(f"/{status}")).headers.get("Retry-After")

    assert hint(0, 200) is None
    assert [hint(now, 503) for now in (0, 0.1, 0.2, 4)] == ["0.1", None, None, "0.1"]
