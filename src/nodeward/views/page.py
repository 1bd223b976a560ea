"""Text for a terminal. Whatever came from a log or a cluster stays text."""

import re
import textwrap
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FULL_WIDTH = 100


class Style(StrEnum):
    PLAIN = ""
    BOLD = "1"
    DIM = "2"
    BAD = "1;31"
    GOOD = "32"
    WAIT = "1;33"


class Span(NamedTuple):
    text: str
    style: Style = Style.PLAIN


Cell = str | Span


def printable(text: str) -> str:
    """With control and text-direction characters spelled out, so that none can act."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class Page:
    """`width` is None where the output is no terminal: lines then stay whole, for grep."""

    def __init__(
        self, width: int | None = None, *, colour: bool = False, full: bool = False
    ) -> None:
        self._width, self._colour, self._full = width, colour, full
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n") + "\n"

    def limit(self, usual: int) -> int | None:
        """How many items of a long list to show."""
        return None if self._full else usual

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def say(self, text: str, style: Style = Style.PLAIN, indent: int = 0, label: str = "") -> None:
        lead, text = " " * indent + label, printable(text)
        room = max(20, self._width - len(lead)) if self._width else None
        lines = (
            textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
            if room
            else [text]
        )
        for number, line in enumerate(lines):
            start = " " * (len(lead) + 2 * (not label)) if number else lead
            self._lines.append(start + self._styled(line, style))

    def rest(self, total: int, shown: int | None, indent: int = 0) -> None:
        if shown is not None and total > shown:
            self.say(f"… and {total - shown:,} more; --all shows them", Style.DIM, indent)

    def heading(self, name: str, what: Span, right: Span | None = None) -> None:
        self.gap()
        name, text = printable(name), printable(what.text)
        line = f"{self._styled(name, Style.BOLD)}  {self._styled(text, what.style)}"
        if right:
            used = len(name) + 2 + len(text) + len(right.text)
            room = min(self._width or _FULL_WIDTH, _FULL_WIDTH) - used
            line += " " * max(2, room) + self._styled(right.text, right.style)
        self._lines.append(line)

    def table(
        self, rows: Sequence[Sequence[Cell]], header: Sequence[str] = (), indent: int = 0
    ) -> None:
        """A title that starts with `>` stands over a column that is aligned right."""
        titles = [[Span(title.removeprefix(">"), Style.DIM) for title in header]] if header else []
        spans = [[c if isinstance(c, Span) else Span(c) for c in row] for row in [*titles, *rows]]
        texts = [[printable(span.text) for span in row] for row in spans]
        widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
        for row, cells in zip(spans, texts, strict=True):
            parts = []
            for place, (span, text) in enumerate(zip(row, cells, strict=True)):
                padding, styled = " " * (widths[place] - len(text)), self._styled(text, span.style)
                right = bool(header) and header[place].startswith(">")
                parts += [padding + styled if right else styled + padding] if widths[place] else []
            self._lines.append((" " * indent + "  ".join(parts)).rstrip())

    def _styled(self, text: str, style: Style) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour and style and text else text
