"""How agents and the controller talk through a node's fields, beside whatever the site keeps there.

An agent writes only Extra, and the controller only Comment, so neither undoes the other's write.
"""

import re
from datetime import datetime
from typing import TypeVar

import msgspec

from nodeward.health.node import NodeHealth, Order, Stored

VERSION = 1
T = TypeVar("T", bound="_Message")

_KEY = '"nodeward":'
# Strings have their quotes and braces escaped, so the end can be found without parsing.
_OURS = re.compile(rf'{_KEY}\s*(\{{"v":.*?"end":1\}})')
_ESCAPES = str.maketrans({c: f"\\u{ord(c):04x}" for c in "=@"})


class _Message(Stored, frozen=True):
    v: int


class Report(_Message, frozen=True):
    """An agent's."""

    health: NodeHealth
    cards: tuple[str, ...] = ()
    """PCI addresses. Those of sound GPUs stand here alone while the node is in service."""
    indexed: bool = False
    """Whether `cards` is in the order of Slurm's indices."""
    model: str | None = None
    once: bool = False
    """No agent runs there to take orders."""
    claim: datetime | None = None
    """When `agent --once` set out to drain the node."""


class Dispatch(_Message, frozen=True):
    """The controller's."""

    order: Order


def read(field: str, kind: type[T]) -> T | None:
    """None unless the field has a message of this version."""
    if _KEY not in field or not (match := _OURS.search(field)):
        return None
    try:
        message = msgspec.json.decode(match[1], type=kind)
    except (msgspec.DecodeError, RecursionError):
        return None
    return message if message.v == VERSION else None


def written(field: str, message: _Message | None) -> str:
    """The field with this message in place of any earlier one.

    A JSON object stays one, as Slurm's `extra_constraints` needs.
    """
    theirs = _without_ours(field)
    if message is None:
        return theirs
    # No text of ours can then be taken for one of scontrol's own fields.
    body = msgspec.json.encode(message).decode(errors="replace").translate(_ESCAPES)
    ours = f'{_KEY}{body[:-1]},"end":1}}'
    if re.fullmatch(r'\{\s*".*\}', theirs, re.S):
        return f"{theirs[:-1]},{ours}}}"
    return f"{theirs} {{{ours}}}".removeprefix(" ")


def _without_ours(field: str) -> str:
    if not (match := _OURS.search(field)):
        return field
    before, after = field[: match.start()], field[match.end() :]
    if before.endswith("{") and after.startswith("}"):
        return before[:-1].removesuffix(" ") + after[1:]
    if before.rstrip().endswith(","):
        return before.rstrip()[:-1] + after
    return before + after.lstrip().removeprefix(",")
