"""The page of a real controller, on a real control plane and on a real Slurm."""

import json
import threading

from playwright.sync_api import expect

from tests import surface
from tests.e2e.prometheus.test_usage import free_port
from tests.e2e.repair.conftest import bed, fleet  # noqa: F401 (fixtures)
from tests.e2e.slurm.testbed import FREE_HAND, NODEWARD, Site, until
from tests.objects import pod, workload

PATIENCE = 45_000


def test_a_repair_advances_while_the_filter_and_the_open_node_stay(fleet, visit, cache, barriers):  # noqa: F811
    (sick,) = fleet.add(1)
    fleet.run(workload("Deployment", "serve", gpus=2), pod("notebook-1", gpus=1, owner=None))
    (spare,) = fleet.add(1)
    fleet.add(1, start=False)
    reset = threading.Event()
    sick.machine.hooks["reset"] = lambda gpus: None if reset.wait(60) else "nobody watched"
    controller = fleet.controller()

    def repairs(schema, *words):
        surface.check(schema, json.loads(fleet.nodeward("repairs", *words, "-o", "json").stdout))

    def soon(selector, text):
        expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE)

    page = visit(controller.address("the fleet page is") + "/")
    soon("h1", "No fault is known on 3 nodes.")
    soon("#now", "1 node's agent is silent")
    page.evaluate("window.neverReloaded = true")
    page.get_by_role("button", name=f"{sick.name}:").click()
    page.get_by_label("Filter").fill(sick.name)

    sick.machine.fault("hang")
    soon("#now", f"{sick.name}: reset GPU 0000:10:00, now. Draining would lose ml/notebook-1")
    soon("#story", f"nodeward repairs approve {sick.name}")
    soon("#story tr:has-text('ml/serve')", f"moves to {spare.name}")
    expect(page.locator("#map .cell.n")).to_have_count(1)
    cache(page, "held")
    assert barriers(page) == []
    page.get_by_label("Filter").fill("Deployment/ml/serve")
    expect(page.locator("#map .node b")).to_have_text([sick.name])
    page.get_by_label("Filter").fill(sick.name)
    repairs("repairs-list", "list")
    repairs("repairs-approve", "approve", sick.name)

    soon("#map", "resetting")
    soon("#repairs", "Under repair")
    cache(page, "resetting")
    reset.set()
    soon("#repairs", "repaired")
    soon("#story", "Last repair")
    expect(page.locator("#map .node")).to_have_text([sick.name])
    expect(page.locator("#map .cell.f")).to_have_count(4, timeout=PATIENCE)
    expect(page.get_by_label("Filter")).to_be_focused()
    assert page.evaluate("window.neverReloaded")
    repairs("repairs-export", "export")

    lose_the_connection(page, controller.stop)


def lose_the_connection(page, stop, start=None):
    assert page.problems == []
    stop()
    expect(page.locator("#stale")).to_contain_text(
        "The controller does not answer.", timeout=PATIENCE
    )
    if start:
        start()
        expect(page.locator("#stale")).to_be_hidden(timeout=PATIENCE)
    assert page.evaluate("window.neverReloaded")
    page.goto("about:blank")
    page.problems[:] = [text for text in page.problems if "net::ERR_" not in text]


def test_on_slurm_it_follows_a_repair_and_maintenance_and_outlasts_its_controller(visit, cache):
    def soon(selector, text):
        expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE)

    with Site("gpua[001-002]") as site:
        site.agent_flags = ["--heartbeat=1s"]
        for name in site.machines:
            site.start_agent(name)
        address = f"127.0.0.1:{free_port()}"
        site.start_controller(*(flags := [*FREE_HAND, f"--page={address}"]))
        until(lambda: "the fleet page is" in site.log("controller"))
        page = visit(f"http://{address}/#node=gpua001")
        page.evaluate("window.neverReloaded = true")
        soon("h1", "None of 2 nodes needs repair.")

        job = site.run_job("gpua001", 4)
        site.machines["gpua001"].fault("hang")
        soon("#story", f"Waiting for job {job}")
        soon("#story", f"nodeward why {job}")
        start = "start", "gpua002", "--task=hold", "--name=fan", f"--journal={site.journal}"
        site.run(*NODEWARD, "repairs", *start)
        soon("#repairs", "fan: hold")
        soon("#now", "nodeward repairs release gpua002 checks it and returns it.")
        cache(page, "waiting")
        site.end_job(job)
        soon("#story", "The node passed its checks, and the site's check.")
        soon("#story", "Last repair")
        lose_the_connection(
            page, lambda: site.kill("controller"), lambda: site.start_controller(*flags)
        )
