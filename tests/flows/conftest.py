import pytest

import specloop.flows  # noqa: F401


@pytest.fixture(scope="package", autouse=True)
def server():
    """One throwaway Prefect server on loopback for all flow tests."""
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180):
        yield
