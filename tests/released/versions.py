"""The released code and the present code, each as something that a subprocess can run."""

import io
import json
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RELEASED = "ebc24a1"


@dataclass(frozen=True)
class Version:
    """A tree with nodeward's source and chart."""

    root: Path

    @property
    def is_released(self):
        return self.root != ROOT

    @property
    def chart(self):
        return self.root / "deploy/chart"

    @property
    def environment(self):
        """It puts this source before whichever is installed."""
        return {"PYTHONPATH": str(self.root / "src")}

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | self.environment
        return subprocess.run(command, env=environment, text=True, capture_output=True)

    def nodeward(self, *arguments):
        done = self.python("-m", "nodeward", *arguments, "-o", "json")
        assert (done.returncode in (0, 1), done.stderr) == (True, "")
        return json.loads(done.stdout)

    def runs_in(self, process):
        """Whether a running process has the environment that `checked` has shown to work."""
        variables = Path(f"/proc/{process.pid}/environ").read_bytes().split(b"\0")
        return os.fsencode(f"PYTHONPATH={self.root / 'src'}") in variables


def checked(root):
    """The version in a tree, once Python has been seen to import it from there."""
    version = Version(root)
    found = version.python("-c", "import nodeward; print(nodeward.__file__)")
    assert Path(found.stdout.strip()).is_relative_to(root / "src"), found
    return version


def present():
    return checked(ROOT)


def released(folder):
    """Unpacks the release from git's history, or skips the test if that lacks it."""
    git = ["git", "-C", ROOT]
    lookup = subprocess.run([*git, "cat-file", "-e", f"{RELEASED}^{{commit}}"], capture_output=True)
    if lookup.returncode:
        pytest.skip(f"git lacks the released commit {RELEASED}; try `git fetch --unshallow`")
    archive = subprocess.check_output([*git, "archive", RELEASED, "src", "deploy/chart"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # Early releases of Python 3.11 lack the filters, and later Pythons warn without one.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
    version = checked(folder)
    loaded = version.python("-c", "import nodeward.kubeapi.client")
    assert loaded.returncode == 0, (
        f"the dev group must keep what the release needs:\n{loaded.stderr}"
    )
    return version
