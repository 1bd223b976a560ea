import msgspec
import pytest

from nodeward.errors import NodewardError
from nodeward.kube.decoding import decode_items
from nodeward.kube.pods import Pod
from nodeward.kubeapi.evictions import evict
from tests.objects import budget, pod


@pytest.fixture
def web(api):
    stored = msgspec.json.encode(api.add("pods", pod("web-1", "a")))
    return decode_items("test", Pod, [msgspec.Raw(stored)])[0]


def test_a_pod_is_evicted_and_may_be_gone_already(api, client, web):
    assert [evict(client, web), evict(client, web)] == [None, None]
    assert api.evicted == ["ml/web-1"]


def test_a_later_pod_of_the_same_name_is_spared(api, client, web):
    api.remove("pods", "ml/web-1")
    api.add("pods", pod("web-1", "b"))
    assert (evict(client, web), api.evicted) == (None, [])


def test_a_budget_that_refuses_is_named(api, client, web):
    api.add("poddisruptionbudgets", budget("web", minAvailable=1))
    refusal = "ml/web-1 cannot be evicted: The disruption budget web needs 1 healthy pods."
    assert (evict(client, web), api.evicted) == (refusal, [])
    api.change("poddisruptionbudgets", "ml/web", {"status": {"disruptionsAllowed": 1}})
    assert (evict(client, web), api.evicted) == (None, ["ml/web-1"])


@pytest.mark.parametrize(
    ("code", "message"),
    [(429, "Too many requests"), (500, "This pod has more than one PodDisruptionBudget")],
)
def test_another_refusal_is_passed_on_and_not_retried(api, client, web, code, message):
    api.answer("POST", "pods", code, message=message)
    assert (evict(client, web), api.evicted) == (f"ml/web-1 cannot be evicted: {message}.", [])


def test_an_answer_that_is_not_the_servers_is_an_error(api, client, web):
    api.answer("POST", "pods", 502, b"Bad Gateway")
    with pytest.raises(NodewardError, match="answered 502: Bad Gateway"):
        evict(client, web)
