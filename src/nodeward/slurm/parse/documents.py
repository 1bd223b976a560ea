"""What the outputs of Slurm's commands have in common."""

import re
from typing import TypeVar

import msgspec

from nodeward import files
from nodeward.errors import InputError

T = TypeVar("T")
_HEAD_BYTES = 1 << 14


def with_line_feeds(data: bytes) -> bytes:
    """Some spreadsheets end lines with a carriage return alone."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def lists(data: bytes, key: str) -> bool:
    """Whether this is Slurm's JSON with a list under `key`, which follows a short `meta` at most."""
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
