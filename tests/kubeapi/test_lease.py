"""Leader election, by a clock that the tests move."""

from types import SimpleNamespace

import pytest

from nodeward.errors import NodewardError
from nodeward.kubeapi import lease as lease_module
from nodeward.kubeapi.lease import Lease
from tests.e2e.api import until

KEY, SECONDS = "ops/nodeward", 15


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(lease_module, "time", clock)
    return clock


@pytest.fixture
def leader(client):
    lease = Lease(client, "ops", "first", SECONDS)
    lease.acquire_or_renew()
    return lease


@pytest.fixture
def rival(client, leader):
    lease = Lease(client, "ops", "second", SECONDS)
    lease.acquire_or_renew()
    return lease


def holder(api):
    return api.get("leases", KEY)["spec"]["holderIdentity"]


def test_the_first_creates_the_lease_and_the_second_waits(api, leader, rival):
    assert (leader.term, rival.term, holder(api)) == (1, None, "first")
    assert api.get("leases", KEY)["spec"]["leaseDurationSeconds"] == SECONDS


def test_a_leader_that_renews_keeps_its_term(api, clock, leader, rival):
    for _ in range(5):
        clock.now += SECONDS / 2
        leader.acquire_or_renew()
        rival.acquire_or_renew()
    assert (leader.term, rival.term, holder(api)) == (1, None, "first")


def test_a_silent_leader_stands_down_before_the_rival_takes_over(api, clock, leader, rival):
    clock.now += SECONDS - 1
    rival.acquire_or_renew()
    assert (leader.term, rival.term, holder(api)) == (None, None, "first")
    clock.now += 2
    rival.acquire_or_renew()
    leader.acquire_or_renew()
    assert (leader.term, rival.term, holder(api)) == (None, 1, "second")
    assert api.get("leases", KEY)["spec"]["leaseTransitions"] == 2


def test_the_time_in_the_lease_is_not_believed(api, leader, rival):
    api.change("leases", KEY, {"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}})
    rival.acquire_or_renew()
    assert (rival.term, holder(api)) == (None, "first")


def test_of_two_that_take_over_at_once_one_wins(api, client, leader, rival):
    third = Lease(client, "ops", "third", SECONDS)
    leader.close()
    api.before("PUT", "leases", third.acquire_or_renew)
    with pytest.raises(NodewardError, match="answered 409"):
        rival.acquire_or_renew()
    assert (rival.term, third.term, holder(api)) == (None, 1, "third")


def test_a_released_lease_is_taken_at_once_and_only_by_another(api, leader, rival):
    leader.close()
    leader.acquire_or_renew()
    assert (leader.term, holder(api)) == (None, "")
    rival.acquire_or_renew()
    assert (rival.term, holder(api)) == (1, "second")


def test_closing_leaves_anothers_lease_alone(api, leader, rival):
    rival.close()
    assert holder(api) == "first"


def test_a_fence_fails_if_another_has_led_however_briefly(api, leader):
    leader.confirm(1)
    api.change("leases", KEY, {"spec": {"holderIdentity": "second"}})
    api.change("leases", KEY, {"spec": {"holderIdentity": ""}})
    assert leader.term == 1  # as after a pause that its clock did not count
    with pytest.raises(NodewardError, match="answered 409"):
        leader.confirm(1)
    assert holder(api) == ""


def test_a_fence_fails_for_an_earlier_term(clock, leader, rival):
    clock.now += SECONDS + 1
    rival.acquire_or_renew()
    rival.close()
    leader.acquire_or_renew()
    leader.confirm(2)
    for term in (1, None):
        with pytest.raises(NodewardError, match="no longer leads"):
            leader.confirm(term)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"[]", b'{"metadata": {}}'])
def test_a_fence_fails_on_a_200_that_is_not_a_lease(api, leader, body):
    api.answer("PUT", "leases", 200, body)
    with pytest.raises(NodewardError, match="did not answer with a Lease"):
        leader.confirm(1)


def test_contending_goes_on_after_a_200_that_is_not_json(api, client, caplog):
    api.answer("GET", "leases", 200, b"<html>Sign in</html>")
    lease = Lease(client, "ops", "first", 1)
    lease.start()
    assert until(lambda: lease.term, "the lead") == 1
    assert "did not answer with a Lease" in caplog.text
    lease.close()
