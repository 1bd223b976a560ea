import pytest

from tests.e2e.node import machines


@pytest.fixture(scope="session", autouse=True)
def _prepared():
    machines.prepare()
