"""Logs that only a program can read: this machine's own, and binary journal files."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import cast

from nodeward import streams
from nodeward.errors import InputError, NodewardError
from nodeward.streams import Reader

THIS_MACHINE = "this machine's kernel log"

# Not `-k`, which also means "this boot only".
_JOURNALCTL = ["journalctl", "_TRANSPORT=kernel", "--output=json", "--all", "--no-pager", "--quiet"]


@contextlib.contextmanager
def _output_of(command: list[str], name: str) -> Iterator[Reader]:
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as complaints:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
            )
        except OSError:
            cause = f"{command[0]} is not installed; where it is, run `{shlex.join(command)}`"
            raise InputError(name, cause) from None
        with process:
            yield cast(Reader, process.stdout)
        if process.returncode:
            complaints.seek(0)
            said = " ".join(complaints.read(300).decode(errors="replace").split())
            raise InputError(name, f"`{shlex.join(command)}` failed: {said}")


def journal_file(path: str) -> contextlib.AbstractContextManager[Reader]:
    return _output_of([*_JOURNALCTL, f"--file={path}"], path)


@contextlib.contextmanager
def kernel_log() -> Iterator[Reader]:
    """Open the journal, which remembers earlier boots, or else the kernel's ring buffer."""
    causes = []
    for command in (_JOURNALCTL, ["dmesg", "--time-format=iso", "--decode"]):
        head = b""
        try:
            with _output_of(command, THIS_MACHINE) as output:
                head, stream = streams.peek(output)
                if head:
                    yield stream
                    return
            causes.append(f"{command[0]} shows no kernel lines")
        except InputError as error:
            if head:
                raise
            causes.append(error.cause)
    why = "; ".join(causes)
    raise NodewardError(f"cannot read {THIS_MACHINE} ({why}). Try sudo, or name a file")
