"""Runs a command in a folder, within a deadline and a size, whatever the command does.

The kernel holds each file to the size. The folder as a whole is measured many times a second.
"""

import contextlib
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nodeward.protocol.captures import CaptureEnding

OUTPUT = "output.txt"
_TICK, _DYING = 0.02, 1
_BLOCK, _MOST_ENTRIES = 4096, 2000
# A child sets the limits, as a process with threads cannot do so safely between fork and exec.
# The alarm outlives the exec, and so ends the command even if the agent has died.
_LAUNCHER = """
import os, resource, signal, sys
size, seconds, *command = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(size), int(size)))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for number in signal.SIGXFSZ, signal.SIGPIPE:
    signal.signal(number, signal.SIG_DFL)
signal.alarm(int(seconds))
try:
    os.execvp(command[0], command)
except OSError as error:
    sys.exit(f"{command[0]} cannot be run: {error.strerror}")
"""


class Limits(NamedTuple):
    seconds: float
    size: int


def entries_of(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield all that is below a folder, without following links."""
    for parent, folders, names in os.walk(folder):
        for name in sorted(folders + names):
            with contextlib.suppress(OSError):  # it has gone meanwhile
                yield (path := Path(parent, name)), path.lstat()


def room_for(size: int) -> int:
    """Round a file's size up to what it takes on a disk."""
    return max(1, math.ceil(size / _BLOCK)) * _BLOCK


def _is_full(folder: Path, size: int) -> bool:
    for count, (_, status) in enumerate(entries_of(folder)):
        size -= room_for(status.st_size)
        if size <= 0 or count >= _MOST_ENTRIES:
            return True
    return False


def run(
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: Path,
    limits: Limits,
    stopping: threading.Event,
) -> CaptureEnding:
    """Run a command until it ends or meets a limit, and then kill its process group."""
    deadline, alarm = time.monotonic() + limits.seconds, math.ceil(limits.seconds) + _DYING
    with (folder / OUTPUT).open("ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-ISc", _LAUNCHER, str(limits.size), str(alarm), *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=os.environ | dict(variables),
            start_new_session=True,
        )
    try:
        while True:
            status = child.poll()
            if _is_full(folder, limits.size):
                return CaptureEnding.TOO_LARGE
            if status is not None:
                return CaptureEnding.FAILED if status else CaptureEnding.COMPLETE
            if time.monotonic() >= deadline:
                return CaptureEnding.TIMED_OUT
            if stopping.wait(_TICK):
                return CaptureEnding.INTERRUPTED
    finally:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # it may sleep in the driver for good
            child.wait(_DYING)
