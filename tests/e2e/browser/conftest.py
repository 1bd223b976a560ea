"""Real Chromium. Every test also fails on a console error, or a request that leaves the page.

With SCREENSHOTS=FOLDER, each test leaves a picture of its pages there.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.fail("Install chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "nodeward", "demo", "--keep", folder]
    subprocess.run(command, check=True, capture_output=True)
    flags = "--nodes=32", "--days=30", "--seeds=2", "-o", "html"
    with (folder / "simulation.html").open("w") as page:
        subprocess.run([*command[:3], "simulate", *flags], check=True, stdout=page)
    return folder


@pytest.fixture(scope="session")
def barriers():
    """Lists what axe-core finds wrong with a page, by all of its usual rules."""
    checker = Path(os.environ["AXE"]).read_text()

    def of(page):
        page.evaluate(f"() => {{ {checker} }}")
        found = page.evaluate("axe.run()")
        assert len(found["passes"]) > 10
        return [
            (each["id"], node["html"][:120])
            for each in found["violations"]
            for node in each["nodes"]
        ]

    return of


@pytest.fixture
def cache(request):
    def take(page, moment):
        if folder := os.environ.get("SCREENSHOTS"):
            name = re.sub(r"\W+", "-", f"{request.node.name}-{moment}")
            page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)

    return take


@pytest.fixture
def visit(browser, cache):
    """Opens a file, or an address on loopback. `page.problems` collects what must not happen."""
    pages = []

    def open_page(place, width=1280, **settings):
        url = place.as_uri() if isinstance(place, Path) else place
        page = browser.new_page(viewport={"width": width, "height": 900}, **settings)
        pages.append(page)
        page.problems = problems = []

        def guard(route):
            if route.request.url.partition("#")[0] == url.partition("#")[0]:
                route.continue_()
            else:
                problems.append(f"a request for {route.request.url}")
                route.abort()

        page.route("**/*", guard)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.goto(url)
        return page

    yield open_page
    problems = [problem for page in pages for problem in page.problems]
    for number, page in enumerate(pages):
        cache(page, number)
        page.close()
    assert problems == []
