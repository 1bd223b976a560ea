import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from nodeward import __version__, demo

NODEWARD = Path(sys.executable).with_name("nodeward")
CLUSTER = "--cluster fleet/cluster.json"


@pytest.fixture
def terminal(nodeward):
    """What a command prints to a real pseudo-terminal."""
    demo.write_fleet(Path("fleet"), datetime.now(UTC) - timedelta(hours=3))

    def run(command, columns=100, **variables):
        screen, device = pty.openpty()
        termios.tcsetwinsize(device, (40, columns))
        environment = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS")}
        environment |= {"TERM": "xterm", **variables}
        with subprocess.Popen([NODEWARD, *command.split()], stdout=device, env=environment):
            os.close(device)
            shown = b""
            with contextlib.suppress(OSError):  # how a terminal ends
                while chunk := os.read(screen, 1 << 16):
                    shown += chunk
        os.close(screen)
        return shown.decode()

    return run


def test_colour_is_for_terminals_that_want_it(terminal, nodeward):
    assert "\x1b[" in terminal("scan fleet/logs")
    assert "\x1b" not in terminal("scan fleet/logs", NO_COLOR="1")
    assert "\x1b" not in terminal("scan fleet/logs", TERM="dumb")
    assert "\x1b" not in nodeward("scan", "fleet/logs").out


@pytest.mark.parametrize(
    "command",
    ["scan fleet/logs --events", f"plan fleet/logs {CLUSTER}", f"nodes {CLUSTER}"],
)
def test_a_narrow_terminal_loses_nothing_and_overflows_nowhere(terminal, nodeward, command):
    narrow = re.sub("\x1b.*?m", "", terminal(command, columns=44))
    assert max(map(len, narrow.splitlines())) <= 44
    words = {
        word
        for word in nodeward(*command.split()).out.split()
        if word.strip("█░") and not word.isupper()
    }
    assert words <= set(narrow.split())


@pytest.mark.parametrize("arguments", [["--help"], ["scan", "--help"], ["explain", "79"]])
def test_a_pipe_that_is_closed_already_ends_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([NODEWARD, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_ctrl_c_ends_quietly(tmp_path):
    os.mkfifo(log := tmp_path / "slow.log")
    with subprocess.Popen([NODEWARD, "scan", log], stderr=subprocess.PIPE) as process:
        # Python sees a signal that comes just before a read only once that returns: at the close.
        with log.open("w"):  # which waits until the scan has opened it
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 130)


def test_version(nodeward):
    assert nodeward("--version") == (0, f"nodeward {__version__}\n", "")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sc", ["scan"]), ("plan --max-u", ["--max-unavailable"]), ("audit -o s", ["sarif"])],
)
def test_bash_completes(typed, offered):
    script = f"""
        eval "$({NODEWARD} completion bash)"
        COMP_WORDS=(nodeward {typed}) COMP_CWORD={len(typed.split())}
        _nodeward_completion {NODEWARD}
        echo "${{COMPREPLY[@]}}"
    """
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (offered, "")


def test_a_flag_that_names_a_file_leaves_it_to_the_shell_to_complete():
    asking = {"COMP_WORDS": "nodeward report --inventory no", "COMP_CWORD": "3"}
    environment = os.environ | asking | {"_NODEWARD_COMPLETE": "bash_complete"}
    assert subprocess.check_output([NODEWARD], env=environment, text=True) == "file,no\n"


def test_with_standard_output_closed_the_status_still_answers():
    ended = subprocess.run(
        ["sh", "-c", '"$0" explain 79 >&-', NODEWARD], capture_output=True, check=False
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
