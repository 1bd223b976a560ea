"""The fleet page at 5,000 nodes, in Chromium: python -m benchmarks.page FOLDER"""

import shutil
import subprocess
import sys
import time
import timeit
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.clusters import write_cluster
from benchmarks.harness import NODEWARD, made, prepare, race, report
from nodeward.protocol.health import ComponentHealth, health_of
from nodeward.repair.flow import Work
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.views.fleet import live_page

NODES, ONE_FAULT_IN = 5000, 50
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_log(path):
    with path.open("w") as log:
        for number in range(NODES):
            start = f"2026-03-01T11:00:00+00:00 gpu-{number:04} kernel:"
            print(start, "Linux version 6.8.0 (synthetic)", file=log)
            if number % ONE_FAULT_IN == 0:
                code = (79, 63, 119)[number % 3]
                print(start, f"NVRM: Xid (PCI:0000:3b:00): {code}, synthetic", file=log)


def overview():
    """With 30 pods on each node, and no repair."""
    names = [f"gpu-{number:04}" for number in range(NODES)]
    health = health_of("boot", tuple(ComponentHealth(f"0000:{bus}:00") for bus in range(10, 18)))
    work = {
        name: [Work(f"ml/{name}-{n}", n < 4, gpus=2 * (n < 4)) for n in range(30)] for name in names
    }
    labels = {name: {"rack": name[:-1]} for name in names}
    return Overview(FleetStatus(), {}, dict.fromkeys(names, health), labels=labels, work=work)


def milliseconds(page, action):
    began = time.perf_counter()
    action()
    page.evaluate(PAINTED)
    return (time.perf_counter() - began) * 1000


def main(folder):
    dump, log = (
        made(folder / "cluster.json", write_cluster, NODES),
        made(folder / "fleet.log", write_log),
    )
    plan = [NODEWARD, "plan", log, "--cluster", dump, "-o"]
    json, html = race([*plan, "json"], [*plan, "html"], rounds=2)
    report(
        "plan -o html, time / that of -o json", html.wall / json.wall, detail=f"{html.wall:.1f} s"
    )
    with (file := folder / "fleet.html").open("w") as out:
        subprocess.run([*plan, "html"], stdout=out, check=False)
    report("the page, MB", file.stat().st_size / 1e6)
    state = overview()
    laps = timeit.repeat(lambda: live_page(state, datetime.now(UTC)), number=1, repeat=3)
    report("the controller's page, ms to make it", min(laps) * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for what, action in {
            "open the page": lambda: page.goto(file.absolute().as_uri()),
            "open a node": lambda: page.evaluate("document.querySelector('.node').click()"),
            "filter": lambda: page.fill("#filter", "xid 79"),
            "show all nodes again": lambda: page.fill("#filter", ""),
        }.items():
            report(f"{what}, ms until it is painted", milliseconds(page, action))


if __name__ == "__main__":
    main(prepare(Path(sys.argv[1])))
