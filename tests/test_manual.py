import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(r"^\$ nodeward (.*)", re.M)


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if COMMAND.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_commands_run(nodeward, page):
    for command in COMMAND.findall(page.read_text()):
        result = nodeward(*shlex.split(command))
        assert (result.status in (0, 1), result.err) == (True, ""), command


def test_the_example_policy_is_valid(nodeward, write):
    policy = re.search(r"```toml\n(.*?)```", (ROOT / "docs/scan.md").read_text(), re.S)[1]
    assert (
        nodeward("explain", 13, "--policy", write("p.toml", policy), "-o", "json").json["action"]
        == "inspect"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
