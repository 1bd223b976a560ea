"""Counts, shares and lists as people write them."""

import re
from collections.abc import Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    """Join a count and its noun: `1 pod`, `2,048 pods`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def parse_share(text: str) -> float:
    """Parse `0.15` or `15%`."""
    if not (match := re.fullmatch(r"\s*(\d{1,6}\.?\d*|\.\d+) ?(%?)\s*", text)):
        raise ValueError(f"{text!r} is not a share; write it like 0.15 or 15%")
    return float(match[1]) / (100 if match[2] else 1)


def capitalised(text: str) -> str:
    """Begin a sentence with a clause. The product's name keeps its spelling."""
    return text if text.startswith("nodeward") else text[:1].upper() + text[1:]


def all_of(names: Sequence[str], joint: str = "and") -> str:
    """List every name, as a list that someone must act on needs: `a, b and c`."""
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def some_of(names: Sequence[str], most: int = 3, joint: str = "and") -> str:
    """List the first few names, as an illustration: `a, b, c and 7 more`."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return all_of(names, joint)
