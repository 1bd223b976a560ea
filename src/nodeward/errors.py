"""The errors that a user can put right. The command line prints them and exits with status 2."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_PADDING = re.compile(r"(?<!\d)0+(?=\d)")
"""The zeros by which gpu-003 differs from gpu-3."""


class NodewardError(Exception):
    """The command could not run. The message says why, and is complete without a traceback."""


class InputError(NodewardError):
    """Something is wrong at a place in an input."""

    def __init__(self, file: str, cause: str, place: str | None = None) -> None:
        super().__init__(file, cause, place)  # so that it survives the trip from a worker
        self.file, self.cause, self.place = file, cause, place

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.file, self.place, self.cause]))


def parsed(name: str, text: str, parse: Callable[[str], T]) -> T:
    """Parse a flag or an argument, and name it in the error if its value is bad."""
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(name, str(error)) from None


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Find the known word that `word` is most likely a slip for."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    unpadded = _PADDING.sub("", word.casefold())
    for folded, candidate in by_folded.items():
        if _PADDING.sub("", folded) == unpadded:
            return candidate
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Word a suggestion to append to a message. It is empty if no known word is near."""
    match = nearest(word, known)
    return f"; did you mean {match}?" if match else ""
