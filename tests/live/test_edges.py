"""The kubelet's socket, the webhook and the HTTP server."""

import http.client
import tempfile
import threading
import time

import grpc
import pytest

from nodeward.errors import NodewardError
from nodeward.kubeapi.pod_resources import gpu_holders
from nodeward.live import server
from nodeward.live.controller import webhook
from nodeward.live.server import ListenAddress, Reply
from nodeward.live.service import ServiceLoop
from nodeward.protocol.notices import Notice, NoticeTopic
from tests.e2e.api import until
from tests.live.pod_resources import holding, serve
from tests.live.receiver import receiver


def holders(pods):
    with tempfile.TemporaryDirectory() as folder:
        kubelet = serve(f"{folder}/k.sock", pods)
        try:
            return gpu_holders(f"{folder}/k.sock")
        finally:
            kubelet.stop(None)


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([], {}),
        (
            [holding("ml/a", ["GPU-1", "GPU-2"], cpu_ids=[1, 300])],
            {"GPU-1": ["ml/a"], "GPU-2": ["ml/a"]},
        ),
        (
            [holding("ml/a", ["GPU-1::0"]), holding("ml/b", ["GPU-1::3"])],
            {"GPU-1": ["ml/a", "ml/b"]},
        ),
        ([holding("ml/a", ["mlx5_0"], "rdma/ib")], {}),
        ([holding("ml/a", ["MIG-7"], "nvidia.com/mig-1g.10gb")], None),
        ([holding("ml/a", ["0"])], None),
        ([holding("ml/a", [], dynamic_resources=[{"claim_name": "gpu"}])], None),
        ([holding(f"ml/{'p' * 200}{n}", [], "x/y") for n in range(500)], {}),
    ],
)
def test_holders_are_known_only_where_the_kubelet_names_the_card(pods, expected):
    assert holders(lambda context: pods) == expected


def test_a_kubelet_that_refuses_is_not_taken_for_an_empty_node():
    with pytest.raises(NodewardError, match="refuses: rate limit"):
        holders(lambda context: context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limit"))
    with pytest.raises(NodewardError, match="does not answer"):
        holders(lambda context: time.sleep(1) or [])


def test_the_webhook_tries_again_and_says_whether_a_notice_arrived(monkeypatch):
    monkeypatch.setattr(webhook, "_PAUSES", (0, 0))
    arrived = []
    with receiver([503]) as (address, heard):
        hook = webhook.Webhook(address)
        hook.send(Notice(NoticeTopic.STUCK, "said <!channel>", "gpu-1"), arrived.append)
        until(lambda: arrived, "it is told")
    (body,) = heard
    assert (body["text"], body["message"]) == ("gpu-1: said &lt;!channel&gt;", "said <!channel>")
    hook.send(Notice(NoticeTopic.BRAKE, "Nobody listens."), arrived.append)
    until(lambda: arrived == [True, False], "it gives up")
    assert hook.failures == 1


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/?x=1", "localhost:1", 200),
        ("GET", "/", "[::1]:1", 200),
        ("GET", "/", "rebound.example", 421),
        ("GET", "/other", "localhost", 404),
        ("POST", "/", "localhost", 501),
    ],
)
def test_the_server_only_reads_and_only_under_its_own_name(method, path, host, status):
    url = server.serve(ListenAddress.parse("0"), {"/": lambda: Reply("here")})
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request(method, path, headers={"Host": host})
    assert connection.getresponse().status == status
    connection.close()


def test_the_death_of_any_thread_fails_the_health_check(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    service = ServiceLoop()
    service.watch_threads()
    assert service.health_error() is None
    (thread := threading.Thread(target=lambda: 1 / 0, name="events")).start()
    thread.join()
    assert "the thread for events has died" in service.health_error()
