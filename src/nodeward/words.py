"""Counts and lists in plain English."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 pod`, `2,048 pods`"""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some_of(names: Sequence[str], most: int = 3, joint: str = "and") -> str:
    """`a, b, c and 7 more`"""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
