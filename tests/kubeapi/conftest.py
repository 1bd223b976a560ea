import contextlib
import os

import pytest

from nodeward.kubeapi.client import Client
from nodeward.kubeapi.kubeconfig import Target
from tests.kubeapi.apiserver import ApiServer


@pytest.fixture(autouse=True)
def _no_ambient_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def api():
    with contextlib.closing(ApiServer()) as server:
        yield server


@pytest.fixture
def client(api):
    """A client of `api` that retries without waiting."""
    with contextlib.closing(
        Client(Target("test", {"server": api.url}, {}), lambda _: None)
    ) as made:
        yield made
