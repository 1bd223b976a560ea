import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from nodeward.cli.app import run

SHARED = Path(__file__).resolve().parents[2] / "shared"
os.environ["NODEWARD_CONFIG"] = ""  # here, so that it reaches every fixture and child process

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/nonexistent/kubeconfig")
    for name in ("KUBERNETES_SERVICE_HOST", "PROMETHEUS_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shared():
    """Public data, which is kept beside the checkout and not in it."""
    if not (SHARED / "datasets").is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return SHARED


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one message of a command that could not run."""
        assert (self.status, self.out) == (2, "")
        assert "Traceback" not in self.err
        (line,) = self.err.splitlines()
        return line.removeprefix("nodeward: error: ")


@pytest.fixture
def nodeward(capfd, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=os.devnull):
        with Path(stdin).open() as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            status = run([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return call


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes, lines or objects to a file in the test's folder, and returns its name."""

    def to(name, content, date=None):
        if isinstance(content, list | tuple) and all(isinstance(line, str) for line in content):
            content = "".join(f"{line}\n" for line in content)
        elif isinstance(content, list):
            content = json.dumps({"apiVersion": "v1", "kind": "List", "items": content})
        elif isinstance(content, dict):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if date:
            os.utime(path, (date.timestamp(),) * 2)
        return name

    return to


@pytest.fixture
def scan(nodeward, write):
    """The JSON of a scan of these lines, as the log of `gpu-1`."""

    def of(lines, *flags, date=None):
        return nodeward(
            "scan", write("gpu-1.log", lines, date), "--timezone", "UTC", *flags, "-o", "json"
        ).json

    return of


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        status, body, *wait = self.server.replies.pop(0)
        self.send_response(status)
        for seconds in wait:
            self.send_header("Retry-After", str(seconds))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """An HTTP server on loopback that gives its `replies` in turn."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as started:
        started.seen, started.bodies, started.waits = [], [], []
        threading.Thread(target=started.serve_forever, args=(0.01,)).start()
        yield started
        started.shutdown()
