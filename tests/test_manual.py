"""The manual's examples are run. Those that need a cluster stand in `sh` blocks, and are not.

An example must end with status 0, unless its line ends with a comment such as `# exit status 1`.
It must show all that it writes to standard error.
"""

import re
import shlex
from pathlib import Path

import pytest

from nodeward.cli.config import file as config_file
from tests import surface
from tests.slurm.samples import sample

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def shows(output, excerpt):
    """Its lines come whole, and in that order. `...` stands for what is left out, and spacing is free."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for wanted in filter(None, map(str.split, excerpt.splitlines())):
        pattern = ".*".join(map(re.escape, re.split(r" ?\.\.\. ?", " ".join(wanted))))
        assert any(re.fullmatch(pattern, line) for line in lines), f"{' '.join(wanted)}\n\n{output}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "\n$ " in page.read_text()], ids=lambda page: page.name
)
def test_a_pages_commands_run_and_print_what_it_shows(nodeward, write, capfd, page):
    write("nodes.txt", sample("scontrol-node-d.txt"))  # the demo has no Slurm cluster
    write("jobs.txt", sample("scontrol-job-d.txt.gz"))
    for language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            write(named[1], text)
        elif language == "python":
            exec(text, {})
            capfd.readouterr()
        for command, excerpt in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
            command, _, status = command.partition("# exit status ")
            command, _, file = command.partition(" > ")
            program, *arguments = shlex.split(command, comments=True)
            assert program == "nodeward", "no other program is run, so it belongs in an `sh` block"
            result = nodeward(*arguments)
            assert result.status == int(status or 0), f"{command}\n\n{result.err}"
            assert set(result.err.splitlines()) <= set(excerpt.splitlines()), command
            shows(result.out + result.err, excerpt)
            if file:
                write(file.strip(), result.out)


def test_the_readme_shows_what_the_demo_prints(nodeward):
    (excerpt,) = (text for language, text in BLOCK.findall(PAGES[0].read_text()) if not language)
    demo = nodeward("demo")
    assert (demo.status, demo.err) == (0, "")
    shows(demo.out, excerpt)


@each_page
def test_commands_that_are_not_run_have_real_flags(page):
    known = {path: {flag for p in c.params for flag in p.opts} for path, c in surface.commands()}
    code = "".join(text for language, text in BLOCK.findall(page.read_text()) if language == "sh")
    for call in re.findall(r"(?:^|[|&] |sudo |kubectl )(nodeward [a-z][^|&>#\n]*)", code, re.M):
        words = re.sub("'[^']*'", "", call).split()  # a quoted command has flags of its own
        path = next(p for p in (" ".join(words[:3]), " ".join(words[:2])) if p in known)
        flags = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
        assert flags - known.get(f"{path} list", known[path]) <= {"--help"}, call


@each_page
def test_example_configurations_are_valid(nodeward, write, page):
    for language, text in BLOCK.findall(page.read_text()):
        if language == "toml":
            assert nodeward("config", "--config", write("example.toml", text)).err == ""


def test_the_manual_lists_the_shared_flags():
    listed = re.search(
        r"same everywhere:(.*?)\.\s", (ROOT / "docs/configuration.md").read_text(), re.S
    )[1]
    assert tuple(re.findall("`(.*?)`", listed)) == config_file.SHARED


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], name
