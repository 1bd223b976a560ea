"""What every page promises."""

import pytest
from playwright.sync_api import expect

PAGES = ["fleet.html", "fleet.html#node=gpu-18", "report.html", "simulation.html"]
LEAST_CONTRAST = 4.5  # WCAG's level AA
FAINT_TEXT = """(least) => {
  const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (...colours) => {
    for (const colour of colours) (paint.fillStyle = colour), paint.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
  return [...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeValue?.trim()))
    .filter((e) => !e.matches("title, desc"))
    .filter((e) => {
      const ink = getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"];
      const ratio = light(...behind(e), ink) / light(...behind(e));
      return Math.max(ratio, 1 / ratio) < least;
    })
    .map((e) => e.textContent);
}"""


@pytest.mark.parametrize("name", PAGES)
def test_text_is_legible_in_light_and_in_dark(visit, demo, name):
    papers = set()
    for scheme in ("light", "dark"):
        page = visit(f"{demo.as_uri()}/{name}", color_scheme=scheme)
        papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(FAINT_TEXT, LEAST_CONTRAST) == []
    assert len(papers) == 2


@pytest.mark.parametrize("name", PAGES)
def test_a_phone_does_not_scroll_sideways(visit, demo, name):
    page = visit(f"{demo.as_uri()}/{name}", width=360, has_touch=True)
    spills = "e => e.scrollWidth > e.clientWidth"
    assert not any(part.evaluate(spills) for part in page.locator("html, #story").all())


@pytest.mark.parametrize("name", ["fleet.html", "report.html", "simulation.html"])
def test_the_keyboard_skips_to_the_content_and_each_link_has_its_place(visit, demo, name):
    page = visit(demo / name)
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()
    links = page.locator("nav a").all()
    assert len(links) >= 3
    for link in links:
        link.click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()


def test_the_report_leads_with_findings_and_draws_its_charts(visit, demo):
    page = visit(demo / "report.html", java_script_enabled=False)
    expect(page.locator(".findings > li").first).to_be_in_viewport()
    boxes = [chart.bounding_box() for chart in page.locator("figure svg").all()]
    assert sum(box["width"] > 200 and box["height"] > 40 for box in boxes) >= 6


@pytest.mark.parametrize("name", [*PAGES, "fleet.html#filter=held&node=nope"])
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_the_accessibility_checker_finds_nothing(visit, demo, barriers, name, width, scheme):
    assert barriers(visit(f"{demo.as_uri()}/{name}", width=width, color_scheme=scheme)) == []
