"""The report and the simulation show every figure whole: on a phone, in the dark and on paper."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.test_look import FAINT_TEXT, LEAST_CONTRAST
from tests.lines import DAY, HOUR
from tests.reliability.records import error, outages, period

PAGES = ["report.html", "awkward.html", "simulation.html"]
A4_WIDTH = 673
"""In pixels, within the page's margins."""

TEXTS = """
  const texts = [];
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement;
    const shown = parent.checkVisibility({ visibilityProperty: true }) && !parent.matches("title");
    const header = parent.closest("thead");
    if (shown && node.data.trim() && !(header && header.offsetHeight <= 1)) texts.push(node);
  }
  const boxes = (node, start = 0, end = node.length) => {
    const range = new Range();
    range.setStart(node, start), range.setEnd(node, end);
    return [...range.getClientRects()].filter((box) => box.width);
  };
"""
CUT = f"""() => {{ {TEXTS}
  const outside = (node) => {{
    for (let e = node.parentElement; e; e = e.parentElement) {{
      const clips = !(e instanceof SVGElement) && getComputedStyle(e).overflowX != "visible";
      if (!clips && !e.matches("html, figure, .card, td")) continue;
      const edge = e.getBoundingClientRect();
      if (boxes(node).some((b) => b.left < edge.left - 1 || b.right > edge.right + 1)) return true;
    }}
  }};
  const broken = (node) => [...node.data.matchAll(/(?<![\\w-])\\d[\\d,.:-]*\\d%?(?![\\w-])/g)]
    .some((m) => new Set(boxes(node, m.index, m.index + m[0].length).map((b) => b.top)).size > 1);
  return texts
    .filter((n) => outside(n) || n.data.includes("…") || (n.parentElement.closest("td") && broken(n)))
    .map((node) => node.data);
}}"""
OVERLAPPING = f"""() => {{ {TEXTS}
  const labels = texts.filter((node) => node.parentElement.closest("figure"))
    .flatMap((node) => boxes(node).map((box) => [node, box]));
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
  return labels.flatMap(([one, a], n) => labels.slice(n + 1)
    .filter(([other, b]) => one != other && meet(a, b)).map(([other]) => [one.data, other.data]));
}}"""
WITHOUT_A_TITLE = """() => [...document.querySelectorAll("td")].filter((cell) => {
  const title = cell.closest("table").tHead.rows[0].cells[cell.cellIndex];
  const above = title.closest("thead").offsetHeight > 1 && title.checkVisibility();
  const beside = getComputedStyle(cell, "::before").content.includes(title.textContent);
  return cell.textContent && !(cell.checkVisibility() && (above || beside));
}).map((cell) => cell.textContent)"""


@pytest.fixture(scope="module")
def pages(demo):
    """The demo's folder, with a report of long names, large numbers and gaps beside its own."""
    node = "dgx-h100-row12-rack07-slot{}.cluster.example.org".format
    lines = [error(n * 3 * DAY, (31, 74, 79, 119)[n % 4], node(n % 3 + 1)) for n in range(300)]
    lines += [error(n * DAY + 9, (63, 95, 64)[n % 3], node(n % 2 + 1001)) for n in range(12)]
    inputs = {
        "kernel.log": sorted([*lines, error(0, 79, "stray")]),
        "inventory.csv": [
            "node,gpus,model",
            f"{node('[1-1000]')},8,NVIDIA-H100-80GB-HBM3",
            f"{node('[1001-2000]')},4,NVIDIA-A100-SXM4-40GB",
            "l40-[1-10000],8,NVIDIA-L40S-48GB",
        ],
        "outages.csv": outages(("l40-[1-10000]", DAY, 2 * DAY), (node(1), 0, HOUR)),
    }
    for name, rows in inputs.items():
        (demo / name).write_text("\n".join(rows))
    flags = "kernel.log --inventory inventory.csv --outages outages.csv -o html".split()  # noqa: SIM905
    command = [sys.executable, "-m", "nodeward", "report", *flags, *period(900)]
    page = subprocess.run(command, check=True, capture_output=True, cwd=demo).stdout
    (demo / "awkward.html").write_bytes(page)
    return demo


def unfolded(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    return page


def assert_whole(page):
    assert page.evaluate(CUT) == []
    assert page.evaluate(OVERLAPPING) == []
    assert page.evaluate(WITHOUT_A_TITLE) == []


@pytest.mark.parametrize("name", PAGES)
def test_no_column_is_hidden_and_no_number_cut_at_any_width(visit, pages, name):
    page = unfolded(visit(pages / name))
    for width in (1280, 1024, 768, 641, 480, 360):
        page.set_viewport_size({"width": width, "height": 900})
        assert_whole(page)


@pytest.mark.parametrize("name", PAGES)
def test_a_phone_is_legible_in_the_dark(visit, pages, name):
    page = unfolded(visit(pages / name, width=360, color_scheme="dark"))
    assert page.evaluate(FAINT_TEXT, LEAST_CONTRAST) == []


@pytest.mark.parametrize("name", PAGES)
def test_paper_is_white_and_has_every_figure_even_of_folded_tables(visit, pages, name):
    page = visit(pages / name, width=A4_WIDTH, color_scheme="dark")
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert_whole(page)


@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("print", A4_WIDTH)])
def test_tables_keep_their_columns_where_there_is_room(visit, pages, media, width):
    page = unfolded(visit(pages / "report.html", width=width))
    page.emulate_media(media=media)
    squeezed = "all => all.filter((e) => e.offsetHeight <= 1).map((e) => e.textContent)"
    assert page.locator("thead").evaluate_all(squeezed) == []


def test_a_table_on_a_phone_is_still_one_to_a_screen_reader(visit, pages):
    table = visit(pages / "report.html", width=360).get_by_role("table").first
    expect(table.get_by_role("columnheader", name="Per GB", exact=True)).to_have_count(1)
    expect(table.get_by_role("cell", name="2,096,640", exact=True)).to_be_visible()


def test_the_first_finding_is_the_overall_comparison(visit, pages):
    first = visit(pages / "report.html").locator(".findings > li").first
    expect(first).to_be_in_viewport()
    expect(first.locator("b")).to_contain_text("Overall, A100 GPUs have errors")


def test_a_warning_that_changes_the_figures_is_on_a_phones_first_screen(visit, pages):
    page = visit(pages / "awkward.html", width=360)
    expect(page.get_by_text("or several: stray")).to_be_in_viewport()
