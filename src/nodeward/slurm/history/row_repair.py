"""Rows in which free text holds the delimiter or a line break."""

import re
from collections.abc import Callable, Sequence

from nodeward.errors import InputError

MAX_LINES = 1000
"""Of one row."""

_is_free_text = re.compile(
    r"jobname|\w*comment|constraints|container|extra|submitline|workdir|reason|std\w+|wckey"
).fullmatch
_TIME = r"\d[\d:T/. +-]*|Unknown|None|"
_JOB = r"\d[\w.+-]*(?:\[[^]]*\])?"
_CODE = r"\d+:\d+|"
_TRES = r"|[\w/:.-]+=[\w/:.,=-]+?"
_SHAPES = {
    **dict.fromkeys(["start", "end", "submit", "eligible", "timestart", "timeend"], _TIME),
    **dict.fromkeys(["jobid", "jobidraw"], _JOB),
    **dict.fromkeys(["exitcode", "derivedexitcode"], _CODE),
    **dict.fromkeys(["alloctres", "reqtres", "tres"], _TRES),
    **dict.fromkeys(["nnodes", "ncpus", "alloccpus", "elapsedraw", "cputimeraw"], r"\d[\d.K]*"),
    "suspended": r"[\d:-]+",
    "uid": r"\d*",
    "state": r"[A-Z_]*[*~#!%$@^+-]?(?: by \d+)?",
    "nodelist": r"[\w.,\[\] -]*?",
    "": "",
}


class Mender:
    """Finds where free text ends by the shapes of the cells that follow it."""

    def __init__(self, name: str, titles: list[str], delimiter: str, places: Sequence[int]) -> None:
        self._name, self._delimiter, self._width = name, delimiter, len(titles)
        self._groups = [f"c{place}" for place in places]
        self._ends_in_text = bool(_is_free_text([*filter(None, titles)][-1]))
        mark, pattern = re.escape(delimiter), "(?>"
        for place, title in enumerate(titles):
            # Atomic groups, so that text with many delimiters does not take exponential time.
            free = bool(_is_free_text(title))
            shape = ".*?" if free else _SHAPES.get(title, rf"[^{mark}\n]*")
            after = mark if place < len(titles) - 1 else r"[ \t]*\Z"
            pattern += f"{')(?>' * free}(?P<c{place}>{shape}){after}"
        self._row = re.compile(pattern + ")", re.S)

    def row_at(
        self, number: int, line: Callable[[int], str | None], first: int
    ) -> tuple[list[str], int]:
        """The wanted cells of the row that starts there, if one does, and how many lines it takes."""
        opening = text = line(number) or ""
        for count in range(1, MAX_LINES):
            marks = text.count(self._delimiter)
            if marks >= self._width - 1 and (match := self._row.match(text)):
                return [match[group] for group in self._groups], count
            if marks >= 2 * self._width or (following := line(number + count)) is None:
                break
            text += "\n" + following
        # A remark, or the rest of the last cell of the row before.
        if self._delimiter not in opening or (self._ends_in_text and not opening[0].isdigit()):
            return [], 1
        cells = opening.count(self._delimiter) + 1
        cause = f"{cells} cells under {self._width} titles; is the row cut off?"
        raise InputError(self._name, cause, f"line {first + number}")
