"""What an operator does on the fleet page: on a desk, on a phone, in the dark and by keyboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.test_fleet import names, planned  # noqa: F401 (a fixture)
from tests.lines import BANNER, at, xid
from tests.objects import node, pod
from tests.slurm import output as scontrol

SETTINGS = {
    "desk": {},
    "phone": {"width": 360, "has_touch": True},
    "dark": {"width": 1100, "color_scheme": "dark"},
    "keyboard": {},
}
CLOCK = r"(?<![:\w])\d\d:\d\d(?::\d\d)?(?![:.\w])"


@pytest.fixture(params=SETTINGS)
def use(request, visit):
    """Opens a page, whose `choose` clicks a thing or presses Enter on it."""

    def open_page(place):
        page = visit(place, **SETTINGS[request.param])
        page.choose = lambda it: it.press("Enter") if request.param == "keyboard" else it.click()
        return page

    return open_page


def test_back_closes_a_node_and_forward_opens_it_again(use, demo):
    page = use(demo / "fleet.html")
    page.get_by_label("Filter").fill("rack=r1")
    page.choose(button := page.get_by_role("button", name="gpu-03"))
    expect(page.get_by_role("dialog", name="gpu-03")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(button).to_be_focused()
    expect(page.get_by_label("Filter")).to_have_value("rack=r1")
    page.go_forward()
    expect(page.get_by_role("dialog", name="gpu-03")).to_be_visible()


def test_closing_leaves_no_step_in_the_history_and_keeps_the_place_and_the_filter(visit, demo):
    page = visit(demo / "fleet.html", width=1100)
    link = page.locator("#repairs").get_by_role("link", name="gpu-18")
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    for _ in range(3):
        link.click()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
        page.get_by_role("button", name="Close").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
    link.click()
    page.get_by_label("Filter").fill("held")
    page.go_back()
    expect(page).to_have_url(re.compile("#filter=held$"))
    page.go_back()
    expect(page).to_have_url("about:blank")


def test_the_address_restores_the_view_after_a_link_in_the_header(use, demo):
    page = use(demo / "fleet.html")
    page.get_by_label("Filter").fill("held")
    page.choose(page.get_by_role("link", name="Repairs"))
    expect((again := use(page.url)).locator("#hidden")).to_be_in_viewport()
    assert names(again) == ["gpu-14", "gpu-18"]
    page.choose(page.locator("#repairs").get_by_role("link", name="gpu-18"))
    if (link := page.get_by_role("link", name="Map")).is_visible():  # a phone shows only the node
        page.choose(link)
    expect((again := use(page.url)).get_by_role("dialog", name="gpu-18")).to_be_visible()
    assert names(again) == ["gpu-14", "gpu-18"]


@pytest.fixture
def twelve_waves(planned, write):  # noqa: F811
    cluster = [
        node(f"gpu-{n}", labels={"rack": f"r{(n + 1) // 2}", "slot": str(n), "pool": "a"})
        for n in range(1, 21)
    ]
    log = [at(0, BANNER, f"gpu-{n}") for n in range(1, 21)]
    log += [at(1, xid(79), f"GPU-{n}") for n in range(1, 13)]
    log += [
        at(1, xid(13), "gpu-13"),
        at(1, xid(137), "gpu-14"),
        at(1, xid(13, bus="4c"), "gpu-14x"),
    ]
    return planned(write("a.log", log), cluster)


def test_a_filter_matches_whole_values(use, twelve_waves):
    page = use(twelve_waves)
    for text, found in {
        "rack=r1": ["gpu-1", "gpu-2"],
        "Xid  13": ["gpu-13"],
        "wave 1": ["gpu-1"],
        "GPU-1": ["gpu-1"],
        "pool=a slot=2": ["gpu-2"],
        "gpu-2.example.com": ["gpu-2"],
        "rack=r": [],
        "pu-2": ["gpu-2", "gpu-20"],
        "a=(": [],
    }.items():
        page.get_by_label("Filter").fill(text)
        assert names(page) == found, text


def test_a_filter_finds_a_workloads_nodes(use, demo):
    page = use(demo / "fleet.html")
    page.get_by_label("Filter").fill("ml/pretrain-")
    assert len(by_pods := names(page)) > 1
    page.get_by_label("Filter").fill("Job/ml/pretrain")
    assert names(page) == by_pods
    page.get_by_label("Filter").fill("Job/ml/pretrai")
    assert names(page) == []


def test_a_filter_says_how_many_repairs_it_hides_on_paper_too(use, demo):
    page = use(demo / "fleet.html")
    expect(page.locator("#hidden")).to_be_hidden()
    page.get_by_label("Filter").fill("held")
    for media in ("print", "screen"):
        page.emulate_media(media=media)
        expect(page.get_by_text("The filter “held” hides 3 of 5 repairs.")).to_be_visible()
    page.choose(page.get_by_role("button", name="Show all"))
    expect(page.locator("#repairs li:visible .name")).to_have_count(5)


@pytest.mark.parametrize("media", ["screen", "print"])
def test_what_needs_a_person_is_whole(use, twelve_waves, media):
    page = use(twelve_waves)
    page.emulate_media(media=media)
    first = page.locator("#now li", has_text="Cordon")
    assert sorted(first.get_by_role("link").all_inner_texts()) == sorted(
        ["gpu-1", *(f"gpu-{n}" for n in range(1, 13))]
    )
    expect(first).to_contain_text("Work on at most 1 node at once.")
    expect(page.locator("#now li", has_text="wave 1")).to_contain_text("gpu-1: reboot node, now.")
    assert "more" not in page.locator("#now").inner_text()


def test_the_page_says_what_the_terminal_says_on_slurm(use, nodeward, write, tmp_path):
    saved = (
        scontrol.node("gpu-1", "MIXED") + scontrol.node("gpu-2") + scontrol.job(7, {"gpu-1": [0]})
    )
    given = write("a.log", [at(0, xid(79))]), "--cluster", write("scontrol.txt", saved)
    page = use(tmp_path / write("fleet.html", nodeward("plan", *given, "-o", "html").out))
    (step,) = (
        line for line in nodeward("plan", *given).out.splitlines() if line.startswith("Drain gpu")
    )
    assert "check, and then resume" in step
    expect(page.locator("#now")).to_contain_text(step.replace("`", ""))
    page.choose(page.get_by_role("button", name="gpu-1"))
    assert re.findall(f"{CLOCK}(?! [A-Z+-])", page.locator("body").inner_text()) == []


def test_a_pod_moves_to_a_node_under_repair_only_once_that_is_back(use, planned, write):  # noqa: F811
    cluster = [node("gpu-1"), node("gpu-2"), pod("web-0", "gpu-2", gpus=1)]
    page = use(planned(write("a.log", [at(0, xid(79)), at(0, xid(79), "gpu-2")]), cluster))
    page.choose(page.get_by_role("button", name="gpu-2"))
    expect(page.locator("#story tbody")).to_contain_text("moves to gpu-1, once it is back")


def test_an_unknown_node_gets_a_message_and_a_host_name_finds_its_node(use, demo):
    address = (demo / "fleet.html").as_uri()
    expect(use(f"{address}#node=nope").get_by_role("dialog", name="nope")).to_contain_text(
        "No node of that name"
    )
    for host in ("GPU-03", "Gpu-03.example.com"):
        expect(use(f"{address}#node={host}").get_by_role("dialog", name="gpu-03")).to_contain_text(
            "Xid 79"
        )


def test_every_time_has_its_zone(visit, demo):
    page = visit(demo / "fleet.html")
    text = page.locator("main").inner_text()
    for name in page.locator("#repairs .name").all_inner_texts():
        page.get_by_role("button", name=name).click()
        text += page.locator("#story").inner_text()
    assert len(re.findall(CLOCK, text)) > 10
    assert re.findall(f".{{20}}{CLOCK}(?! [A-Z+-])", text) == []


@pytest.mark.parametrize("width", [360, 700, 900, 1100, 1280, 1600])
def test_the_panel_covers_nothing_and_nothing_covers_its_text(visit, demo, width):
    page = visit(f"{(demo / 'fleet.html').as_uri()}#node=gpu-18", width=width)
    page.locator("#story-text").evaluate("text => text.scrollTop = 200")
    panel, close, text = (
        page.locator(part).bounding_box() for part in ("#story", "#close", "#story-text")
    )
    assert close["y"] + close["height"] <= text["y"]
    beside = [
        part.bounding_box()
        for part in page.locator(".controls > :visible, .group:visible, nav a:visible").all()
    ]
    assert all(box["x"] + box["width"] <= panel["x"] for box in beside)
    assert bool(beside) == (width >= 900)
