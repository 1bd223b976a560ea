"""Recognises and decodes the outputs of Slurm's commands."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from nodeward import files, streams
from nodeward.errors import InputError

T = TypeVar("T")
_HEAD_BYTES = 1 << 14
_SIGNS = re.compile(
    rb'^[ \t]*(?:NodeName|JobId)=\S|"slurmSnapshotVersion"|"burstbuffer_network_address"'
    rb'|\A\s*\{\s*"sinfo"\s*:|"openapi\\?/slurm|"data_parser\\?/v'
    # The header of sinfo or squeue.
    rb"|^(?=.*\b(?:NODELIST|HOSTNAMES)\b)(?=.*\b(?:PARTITION|STATE|GRES|TIMESTAMP))[A-Z_:/() \t|,;\x22]+\r?$",
    re.M,
)
_KUBERNETES = re.compile(rb'^apiVersion: |"apiVersion"\s*:', re.M)
"""A dump of Kubernetes may quote Slurm, as in a ConfigMap with a slurm.conf."""
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")


def with_line_feeds(data: bytes) -> bytes:
    """Turn lone carriage returns, with which some spreadsheets end lines, into line feeds."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def as_printed(data: bytes) -> bytes:
    """Undo what copying does to text: a terminal's colours, a page's no-break spaces, and NULs."""
    # A search for one byte is many times faster than one for a sequence.
    if b"\x1b" in data:
        data = _COLOUR.sub(b"", data)
    if b"\xa0" in data:
        data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return data.replace(b"\0", b"")


def lists(data: bytes, key: str) -> bool:
    """Say if this is Slurm's JSON with a list under `key`, after a short `meta` at most."""
    head = data[:_HEAD_BYTES]
    return head.lstrip().startswith(b"{") and bool(
        re.search(rb'"%b"\s*:\s*\[' % key.encode(), head)
    )


def decode(name: str, data: bytes, kind: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except UnicodeDecodeError:  # Slurm passes on whatever bytes a job was named with
            return msgspec.json.decode(files.as_text(data), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(name, str(error)) from None
    except RecursionError:
        raise InputError(name, "the JSON is nested too deeply") from None


def any_is_slurms(paths: Sequence[str]) -> bool:
    """Say if any file is Slurm's. Pipes are left unread, and errors to the file's real reader."""
    for path in paths:
        inside = files.walk(Path(path), lambda _: None) if files.is_folder(path) else [Path(path)]
        for file, _ in zip(inside, range(10), strict=False):
            try:
                if path != files.STDIN and file.is_file() and _is_slurms(_head(file)):
                    return True
            except (OSError, streams.DamagedError):
                continue
    return False


def _is_slurms(head: bytes) -> bool:
    sign = _SIGNS.search(head)
    return sign is not None and not _KUBERNETES.search(head, 0, sign.start())


def _head(file: Path) -> bytes:
    with files.opened(str(file)) as stream:
        head, whole = streams.peek(stream)
        if method := streams.compression(head):
            head, _ = streams.peek(streams.decompress(whole, method))
    return as_printed(head.decode(files.wide_encoding(head) or "utf-8-sig", "replace").encode())
