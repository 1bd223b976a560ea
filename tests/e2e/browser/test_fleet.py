import pytest
from playwright.sync_api import expect

from tests.lines import BANNER, at, xid
from tests.objects import ZONE, node, pod


def names(page):
    return page.locator("#map .node").evaluate_all("all => all.map((node) => node.dataset.node)")


@pytest.fixture
def planned(nodeward, write, tmp_path):
    def page(log, cluster):
        result = nodeward("plan", log, "--cluster", write("c.json", cluster), "-o", "html")
        assert result.status == 1, result.err
        return tmp_path / write("fleet.html", result.out)

    return page


def test_what_needs_a_person_comes_first_and_leads_to_the_nodes_story(visit, demo):
    page = visit(demo / "fleet.html")
    expect(page.locator("h1")).to_have_text(
        "5 of 24 nodes need repair: 3 in 2 waves, at most 2 at once; 2 held."
    )
    expect(page.locator("#map .cell")).to_have_count(24 * 8)
    held = page.locator("#now li", has_text="held gpu-18")
    expect(held).to_contain_text("72 GPUs idle")
    held.get_by_role("link").click()
    story = page.get_by_role("dialog", name="gpu-18")
    for text in [
        "Xid 63",
        "Wear: 1 memory remap",
        "To release it",
        "ml/pretrain-3",
        "stalls meanwhile",
    ]:
        expect(story).to_contain_text(text)
    page.get_by_role("button", name="gpu-12: wave 2").click()
    expect(page.locator("#story .moments b")).to_have_text(["Xid 48", "Xid 63", "Xid 94"])
    expect(page.locator("#story tbody")).to_contain_text("moves to gpu-03, once it is back")


def test_filters_narrow_the_map_and_the_repairs_and_outlast_a_reload(visit, demo):
    page = visit(demo / "fleet.html")
    for text, found in [("XID 79", ["gpu-03"]), ("rack=r2 rerank", ["gpu-07"]), ("nope", [])]:
        page.get_by_label("Filter").fill(text)
        assert names(page) == found
        expect(page.locator("#repairs li:visible .name")).to_have_text(found)
    page.get_by_label("Filter").fill("llm-serve")
    page.get_by_label("Show").select_option("With a repair")
    page.get_by_label("Group by").select_option(ZONE)
    page.locator(".node").click()
    page.reload()
    expect(page.locator("#map h3")).to_have_text(["zone a 1 faulty"])
    expect(page.locator("#count")).to_have_text(
        "1 of 24 nodes shown, for “llm-serve” and “With a repair”."
    )
    expect(page.get_by_role("dialog", name="gpu-12")).to_be_visible()


def test_the_keyboard_is_enough(visit, demo):
    page = visit(demo / "fleet.html")
    for key in ["/", *"embed", "Tab", "Tab", "Tab", "End", "Home", "ArrowDown", "ArrowRight"]:
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="gpu-03")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("button", name="gpu-03")).to_be_focused()
    page.keyboard.press("Tab")  # the map is one stop
    expect(page.locator("#repairs :focus")).to_have_text("Show all")


def test_cells_differ_in_more_than_colour(visit, demo):
    shapes = visit(demo / "fleet.html").evaluate("""() => [..."nwlbfc"].map((letter) => {
      const cell = document.body.appendChild(element(`i.cell.${letter}`));
      const { clipPath, borderStyle, backgroundImage } = getComputedStyle(cell);
      return [clipPath, borderStyle, backgroundImage === "none"].join();
    })""")
    assert len(set(shapes)) == 6


def test_without_javascript_the_plan_still_reads(visit, demo):
    page = visit(demo / "fleet.html", java_script_enabled=False)
    expect(page.locator("#repairs .name")).to_have_text(
        ["gpu-03", "gpu-07", "gpu-12", "gpu-14", "gpu-18"]
    )


def test_names_stay_text(visit, planned, write):
    odd = '</script><!--<u>"&amp;\u202e'
    cluster = [
        node("gpu-1", labels={"rack": odd}),
        node(odd, gpus=1, labels={"rack": odd}),
        node("gpu-3", gpus=1),
        pod(f"{odd}-0", "gpu-1", gpus=8),
    ]
    page = visit(planned(write("<u>.log", [at(0, xid(63))]), cluster))
    shown = odd.replace("\u202e", r"\u202e")
    expect(page.locator("#now")).to_contain_text(shown)
    expect(page.locator("#map h3").first).to_contain_text(shown)
    page.locator(".node", has_text="script").click()
    expect(page.locator("#story h2")).to_have_text(shown)
    page.get_by_role("button", name="gpu-1").click()
    expect(page.locator("#story")).to_contain_text("<u>.log:1")
    expect(page.locator("#story td").first).to_have_text(f"ml/{shown}-0")
    expect(page.locator("u")).to_have_count(0)


def test_5000_nodes_show_their_trouble_first(visit, planned, write):
    cluster = [
        node(f"n{n}", labels={"rack": f"r{n // 20}", ZONE: "ab"[n // 2500]}) for n in range(5000)
    ]
    log = [*(at(0, BANNER, f"n{n}") for n in range(4900)), at(1, xid(79), "n4321")]
    page = visit(planned(write("a.log", log), cluster))
    assert page.locator("#map .cell").count() == 40_000
    expect(page.locator('.node[data-node="n4321"]')).to_be_in_viewport()
    expect(page.locator("#legend")).to_contain_text("100 nodes not checked")
    page.locator('.node[data-node="n4999"]').click()
    expect(page.locator("#story")).to_contain_text("No log was given")
    page.get_by_label("Group by").select_option(ZONE)
    expect(page.locator("#map .node").first).to_have_attribute("data-node", "n4321")
    page.get_by_label("Filter").fill("rack=r216")
    expect(page.locator("#map .node b")).to_have_text([f"n{n}" for n in range(4320, 4340)])
