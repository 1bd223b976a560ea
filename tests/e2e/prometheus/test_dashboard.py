"""The dashboard's queries, on a real Prometheus that scrapes the metrics which nodeward serves."""

import json
import threading
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nodeward.protocol.actions import Action, Device, Urgency
from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.views import metrics
from tests.e2e.api import until
from tests.e2e.prometheus.test_alerts import RULES
from tests.e2e.prometheus.test_usage import prometheus
from tests.live.world import GPUS, REPLACE, RESET, World

PANELS = json.loads(RULES.with_name("dashboard.json").read_text())["panels"]


def pages():
    """By path: a leader, its standby, and an agent."""
    world = World(20)
    world[0].faults[GPUS[0]], world[1].faults[GPUS[0]], world[2].silent = REPLACE, RESET, True
    world.run()
    (controller := world.new_controller()).run_pass()
    worn = ComponentHealth(GPUS[0], action=Action.REPLACE_GPU, urgency=Urgency.NOW, remaps=7)
    port = ComponentHealth(
        action=Action.INSPECT, urgency=Urgency.NOW, kind=Device.NIC, part="mlx5_0"
    )
    counts = {"seconds": 0.25, "errors": 0, "untold": 0}
    health = NodeHealth("boot", (worn, port), unchecked="too few")
    return {
        "/leader": metrics.of_controller(controller.overview, **counts),
        "/standby": metrics.of_controller(None, **counts),
        "/agent": metrics.of_agent(health, events=0, unread=0, writes=0, errors=0),
    }


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    served = pages()

    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", metrics.MEDIA)
            self.end_headers()
            self.wfile.write(served[self.path].encode())

    def ask(expression, at=None):
        query = {"query": expression.replace("$__rate_interval", "1m")} | (
            {"time": at} if at else {}
        )
        with urllib.request.urlopen(
            f"{url}/api/v1/query?{urllib.parse.urlencode(query)}"
        ) as answer:
            found = json.load(answer)["data"]["result"]
        return {" ".join(each["metric"].values()): float(each["value"][1]) for each in found}

    with ThreadingHTTPServer(("127.0.0.1", 0), Metrics) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        targets = [f"127.0.0.1:{server.server_port}"]
        labels = [{"__metrics_path__": path, "instance": path[1:]} for path in served]
        job = {
            "job_name": "nodeward",
            "static_configs": [{"targets": targets, "labels": each} for each in labels],
        }
        config = json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
        with prometheus(tmp_path_factory.mktemp("dashboard"), config=config) as url:
            until(lambda: ask("count(sum_over_time(up[1m]) > 1)") == {"": 3}, "scrapes", pause=0.2)
            yield ask
        server.shutdown()


def shown(ask, at=None):
    return {
        panel["title"]: [ask(each["expr"], at) for each in panel["targets"]] for panel in PANELS
    }


def test_every_panel_shows_what_is_so(ask):
    assert shown(ask) == {
        "Controller": [{"": 1}],
        "Need a person": [{"": 1}],
        "Brake": [{"": 0}],
        "Faulty nodes": [{"": 1}],
        "Silent agents": [{"": 1}],
        "Returned untested": [{"": 1}],
        "Repairs that need a person": [{"n0 replacing": 1}],
        "GPUs that need something": [{f"replace_gpu agent {GPUS[0]}": 1}],
        "Other parts that need something": [{"inspect nic agent mlx5_0": 1}],
        "Open repairs, by phase": [{"replacing": 1}, {"": 0}],
        "Nodes": [{"erring": 0, "faulty": 1, "silent": 1, "untested": 1}, {"": 1}],
        "Most remapped rows": [{f"agent {GPUS[0]}": 7}],
        "Errors a minute": [{"": 0}] * 3,
        "Seconds for the controller's pass": [{"": 0.25}],
    }


def test_with_no_controller_no_panel_shows_a_zero_that_would_read_as_all_well(ask):
    before = shown(ask, at=1_000_000)
    assert {title: answers for title, answers in before.items() if any(answers)} == {
        "Controller": [{"": 0}]
    }
