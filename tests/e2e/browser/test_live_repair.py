"""The page of a real controller, on a real control plane."""

import json
import threading

from playwright.sync_api import expect

from tests import surface
from tests.e2e.repair.conftest import bed, fleet  # noqa: F401 (fixtures)
from tests.objects import pod, workload

PATIENCE = 45_000


def test_a_repair_advances_while_the_filter_and_the_open_node_stay(fleet, visit, cache):  # noqa: F811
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
    soon("#now", "No word from the agent")
    page.evaluate("window.neverReloaded = true")
    page.get_by_role("button", name=f"{sick.name}:").click()
    page.get_by_label("Filter").fill(sick.name)

    sick.machine.fault("hang")
    soon("#now", f"{sick.name}: Draining would lose ml/notebook-1")
    soon("#story", f"nodeward repairs approve {sick.name}")
    soon("#story tr:has-text('ml/serve')", f"moves to {spare.name}")
    expect(page.locator("#map .cell.n")).to_have_count(1)
    cache(page, "held")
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

    assert page.problems == []
    controller.stop()
    soon("#stale", "The controller does not answer.")
    cache(page, "stale")
    page.goto("about:blank")
    page.problems[:] = [text for text in page.problems if "net::ERR_" not in text]
