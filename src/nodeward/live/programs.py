"""Runs a command that a site has given, without a shell and within a time-out."""

import contextlib
import itertools
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nodeward import files, roots

Command = tuple[str, ...]
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_MOST_OUTPUT = 8 << 20
_TO_CLEAN_UP = 30
"""Seconds. dcgmi needs them to stop its run, which would else go on in DCGM's daemon."""
_HOST = Path("/proc/1/root")
_INTO_HOST = re.compile(
    r"(?:--target[ =]|-t ?)1 (?:--mount|-m)(?: --?(?:pid|net|uts|ipc|[pnui]))* (?:-- )?"
)


class Run(NamedTuple):
    """How a command ended."""

    failure: str | None
    status: int | None
    """None if it did not end by itself, or this machine had no room to start it."""
    output: str = ""

    @property
    def never_began(self) -> bool:
        """Whether the program could not be started, by us or by a shell, chroot or nsenter."""
        return self.status in (_NOT_EXECUTABLE, _NOT_FOUND)


def parse_command(text: str) -> Command:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise ValueError(f"{text!r} is not a command: {str(error).lower()}") from None


def run(command: Sequence[str], variables: Mapping[str, str], timeout: float) -> str | None:
    """Run a command, and say why it failed, if it did."""
    return execute(command, variables, timeout).failure


def execute(
    command: Sequence[str],
    variables: Mapping[str, str],
    timeout: float,
    unwanted: Callable[[], bool] | None = None,
) -> Run:
    """Run a command. One that can become `unwanted` is then stopped, and gets time to clean up."""
    try:
        # A file, as a daemon that the command starts would keep a pipe open.
        with tempfile.TemporaryFile() as said:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                env=os.environ | dict(variables),
                start_new_session=True,
            )
            if (status := _wait(child, timeout, unwanted)) is None:
                _end(child, _TO_CLEAN_UP if unwanted else 0)
                why = "was stopped" if unwanted and unwanted() else f"did not end in {timeout:g} s"
                return Run(f"{command[0]} {why}", None)
            said.seek(max(0, said.seek(0, os.SEEK_END) - _MOST_OUTPUT))
            output = said.read().decode(errors="replace")
    except OSError as error:
        is_the_programs = error.filename == command[0]
        why = f"{command[0]} cannot be run: {files.os_cause(error)}"
        return Run(why, _NOT_FOUND if is_the_programs else None)
    last = "".join(c if c.isprintable() else " " for c in output[-300:])
    words = [f"{command[0]} ended with status {status}", " ".join(last.split()).rstrip(".")]
    return Run(": ".join(filter(None, words)) if status else None, status, output)


def _wait(
    child: subprocess.Popen[bytes], timeout: float, unwanted: Callable[[], bool] | None
) -> int | None:
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0 and not (unwanted and unwanted()):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.wait(min(left, 1))
    return child.poll()


def _end(child: subprocess.Popen[bytes], grace: float) -> None:
    if grace:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(grace)
    with contextlib.suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)


def missing_from(command: Sequence[str], root: Path = Path("/")) -> str | None:
    """Say which program of a command is not there, without running anything.

    It follows `env`, `chroot`, and `nsenter` into the host, but no shell script.
    """
    program, *rest = command
    if not roots.has_program(
        root, program if "/" not in program else str(Path(program).absolute())
    ):
        where = "here" if root == Path("/") else "on the host" if root == _HOST else f"in {root}"
        return f"there is no {program} {where}"
    name = Path(program).name
    if name == "env":
        rest = list(itertools.dropwhile(lambda word: "=" in word and word[:5] != "PATH=", rest))
    elif name == "chroot" and rest[1:] and rest[0].startswith("/"):
        if (inner := roots.resolve(root, rest[0])) is None:
            return f"there is no folder {rest[0]}"
        root, rest = inner, rest[1:]
    elif name == "nsenter" and (entry := _INTO_HOST.match(" ".join(rest))):
        root, rest = _HOST, rest[len(entry[0].split()) :]
        if not os.access(root, os.X_OK):
            return "this process may not enter the host"
    else:
        return None
    is_plain = rest and not re.match(r"-|\w+=", rest[0])
    return missing_from(rest, root) if is_plain else None
