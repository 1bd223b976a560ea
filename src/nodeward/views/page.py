"""Text for a terminal. Whatever came from a log or a cluster stays text."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from nodeward.words import all_of, some_of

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
    """Spell out control and text-direction characters, so that none can act."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class Page:
    """Collects lines of output. `width` is None if it is no terminal: lines stay whole, for grep."""

    def __init__(
        self, width: int | None = None, *, colour: bool = False, full: bool = False
    ) -> None:
        self._width, self._colour, self.full = width, colour, full
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n") + "\n"

    def limit(self, usual: int) -> int | None:
        """Return how many items of a long list to show, or None for all."""
        return None if self.full else usual

    def listed(self, names: Sequence[str], usual: int) -> str:
        """Join names for a sentence. If some are left out, it says how to see them."""
        if self.full or len(names) <= usual:
            return all_of(names)
        return f"{some_of(names, usual)} (--all shows them)"

    @property
    def narrow(self) -> bool:
        """Whether a wide table should do without its ornaments."""
        return self._too_wide(_FULL_WIDTH)

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def say(self, text: str, style: Style = Style.PLAIN, indent: int = 0, label: str = "") -> None:
        lead, text = " " * indent + label, printable(text)
        hanging = len(lead) if label else indent + 2
        room = max(20, self._width - hanging) if self._width else None
        for number, line in enumerate(_wrapped(text, room) if room else [text]):
            start = " " * hanging if number else lead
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
        if self._too_wide(len(name) + 2 + len(text) + (2 + len(right.text) if right else 0)):
            self._flow([Span(name, Style.BOLD), Span(text, what.style), *filter(None, [right])], 0)
        else:
            self._lines.append(line)

    def table(
        self, rows: Sequence[Sequence[Cell]], header: Sequence[str] = (), indent: int = 0
    ) -> None:
        """Add a table. A title that starts with `>` stands over a column that is aligned right."""
        titles = [Span(printable(title.removeprefix(">")), Style.DIM) for title in header]
        body = [[_clean(cell) for cell in row] for row in rows]
        lines = [titles, *body] if header else body
        widths = [max(len(span.text) for span in column) for column in zip(*lines, strict=True)]
        if self._too_wide(indent + sum(width + 2 for width in widths if width) - 2):
            for row in body:  # a terminal would break the lines anywhere, and the columns with them
                self._flow(list(_labelled(row, titles)), indent)
            return
        for row in lines:
            parts = []
            for place, (text, style) in enumerate(row):
                padding, styled = " " * (widths[place] - len(text)), self._styled(text, style)
                right = bool(header) and header[place].startswith(">")
                parts += [padding + styled if right else styled + padding] if widths[place] else []
            self._lines.append((" " * indent + "  ".join(parts)).rstrip())

    def _too_wide(self, width: int) -> bool:
        return self._width is not None and width > self._width

    def _flow(self, spans: Sequence[Span], indent: int) -> None:
        """Add one row as a paragraph, which breaks between its cells where it can."""
        room = max(20, (self._width or _FULL_WIDTH) - indent - 2)
        lines: list[list[Span]] = []
        for text, style in spans:
            for piece in _wrapped(text, room):
                if not lines or sum(len(span.text) + 2 for span in lines[-1]) + len(piece) > room:
                    lines.append([])
                lines[-1].append(Span(piece, style))
        for number, line in enumerate(lines):
            start = " " * (indent + 2 if number else indent)
            self._lines.append(start + "  ".join(self._styled(*span) for span in line))

    def _styled(self, text: str, style: Style) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour and style and text else text


def _wrapped(text: str, room: int) -> list[str]:
    return textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)


def _clean(cell: Cell) -> Span:
    text, style = cell if isinstance(cell, Span) else Span(cell)
    return Span(printable(text), style)


def _labelled(row: Sequence[Span], titles: Sequence[Span]) -> Iterator[Span]:
    """Put its title before each cell but the first, for a row with no header above it."""
    for place, (text, style) in enumerate(row):
        title = titles[place].text.lower() if titles and place else ""
        yield Span(f"{title}: {text}" if title and text else text, style)
