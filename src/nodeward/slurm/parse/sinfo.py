"""`sinfo`: its tables and its JSON, as far as they have the columns that are needed."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nodeward import files
from nodeward.errors import InputError
from nodeward.slurm.model import Node
from nodeward.slurm.parse import command_lines, formats, hostlist, values
from nodeward.words import some_of

_TITLES = frozenset(
    """ACTIVE_FEATURES ALLOCMEM ALLOCNODES AVAIL AVAIL_FEATURES CLUSTER COMMENT CORES CPUS
    CPUS(A/I/O/T) CPU_LOAD DEFAULTTIME EXTRA FREE_MEM GRES GRES_USED GROUPS HOSTNAMES JOB_SIZE
    MAX_CPUS_PER_NODE MEMORY NODELIST NODES NODES(A/I) NODES(A/I/O/T) NODE_ADDR OVERSUBSCRIBE
    PARTITION PORT PREEMPT_MODE PRIO_JOB_FACTOR PRIO_TIER REASON RESERVATION ROOT S:C:T SOCKETS STATE
    STATECOMPLETE THREADS TIMELIMIT TIMESTAMP TMP_DISK USER VERSION WEIGHT""".split()  # noqa: SIM905 (a list would take 40 lines)
)
_HEADER = re.compile(r'^[ \t]*"?[A-Z][A-Z_:/() \t|,;"]*$', re.M)
_TITLE = re.compile(r"[A-Z][A-Z_:/()]*")
_NO_ROW = re.compile(r"```|(?:\[[^]]+@[^]]+\]|\S+@\S+:\S*|)[$#](?: |$)|.*[ \t]0[ \t]+n/a[ \t]")
"""A fence or a shell's prompt after a pasted table, or the row of a partition that has no nodes."""
_HEAD_CHARACTERS = 4096
_STATES = {
    spelling: tuple(states.split("+"))
    for spellings, states in {
        "idle": "IDLE",
        "alloc allocated": "ALLOCATED",
        "mix mixed": "MIXED",
        "comp completing": "IDLE+COMPLETING",
        "down": "DOWN",
        "drain drained": "IDLE+DRAIN",
        "drng draining": "ALLOCATED+DRAIN",
        "fail": "IDLE+FAIL",
        "failg failing": "ALLOCATED+FAIL",
        "futr future": "FUTURE",
        "inval": "UNKNOWN+INVALID_REG",
        "maint": "IDLE+MAINTENANCE",
        "plnd planned": "IDLE+PLANNED",
        "resv reserved": "IDLE+RESERVED",
        "block blocked": "IDLE+BLOCKED",
        "boot reboot": "IDLE+REBOOT_REQUESTED",
        "unk unknown": "UNKNOWN",
    }.items()
    for spelling in spellings.split()
}
"""sinfo's words for states, as scontrol would put them."""
_MARKS = {
    "*": "NOT_RESPONDING",
    "~": "POWERED_DOWN",
    "#": "POWERING_UP",
    "!": "POWER_DOWN",
    "%": "POWERING_DOWN",
    "$": "MAINTENANCE",
    "@": "REBOOT_REQUESTED",
    "^": "REBOOT_ISSUED",
    "-": "PLANNED",
    "+": "COMPLETING",
}
_BARE_ROW = re.compile(
    rf"(?=.*\d)\S+(?: +\S+)*? +(?:(?:{'|'.join(_STATES)})\W?(?: +\S+)?|gpu:\S+) *\r?$"
    r"|.{20} \S+ +\d{4}-\d\d-\d\dT[\d:]{8} [A-Za-z]\S* *\r?$"
)
"""A row of sinfo's default formats, of one that ends in GRES, or of `sinfo -R`."""
_SAVE_NODES = f"save the output of `{command_lines.NODES}`"


class Row(NamedTuple):
    """A line of a table, which may stand for many nodes."""

    line: int
    nodes: list[str]
    cells: dict[str, str]
    """By title."""


class Table(NamedTuple):
    """A table of sinfo whose header has been found."""

    file: str
    header: str
    titles: list[str]
    body: list[tuple[int, str]]
    """The lines below the header, with their numbers."""

    def rows(self, needed: Sequence[str], advice: str) -> list[Row]:
        """Read the rows, or raise with the advice if a column is missing or a row is damaged."""
        if missing := [title for title in ("NODELIST", *needed) if title not in self.titles]:
            lacking = some_of(missing, joint="or")
            raise InputError(self.file, f"this output of sinfo has no {lacking}; {advice}")
        rows, names = [], 0
        for number, line in self.body:
            try:
                rows.append(row := self._row(number, line))
                if (names := names + len(row.nodes)) > hostlist.MAX_RUNNING:
                    raise ValueError(
                        f"it names more than the limit of {hostlist.MAX_RUNNING:,} hosts"
                    )
            except ValueError as error:
                raise InputError(self.file, f"{error}; {advice}", f"line {number}") from None
        return rows

    def _row(self, number: int, line: str) -> Row:
        cells = dict(zip(self.titles, self._split(line), strict=True))
        nodes = hostlist.expand(cells["NODELIST"].replace("n/a", ""))
        if cells.get("NODES", str(len(nodes))) != str(len(nodes)):
            raise ValueError(f"sinfo cut the list of {cells['NODES']} nodes short")
        for title in ("NODELIST", "GRES"):
            if self._is_cut(title, cells, line):
                raise ValueError(
                    f"{cells[title]!r} fills its column, so sinfo may have cut it short"
                )
        return Row(number, nodes, cells)

    def _split(self, line: str) -> list[str]:
        """Split a line into its cells. Only a reason may hold the delimiter."""
        delimiter = mark[0] if (mark := re.search(r"[|,;\t]", self.header)) else None
        cells = _cells(line, delimiter)
        if delimiter and self.header.rstrip().endswith(delimiter):
            cells.pop()
        extra = len(cells) - len(self.titles)
        if extra > 0 and "REASON" in self.titles and delimiter != ",":
            place = self.titles.index("REASON")
            reason = slice(place, place + extra + 1)
            cells[reason] = [(delimiter or " ").join(cells[reason])]
        if len(cells) != len(self.titles):
            raise ValueError(f"{len(cells)} cells stand under {len(self.titles)} titles")
        return [cell.strip() for cell in cells]

    def _is_cut(self, title: str, cells: dict[str, str], line: str) -> bool:
        """Say if a cell may be cut. sinfo marks no cut, so one that fills its column is in doubt."""
        # sinfo -N makes the column as wide as the longest name, and a count vouches for a list.
        if title not in cells or (title == "NODELIST" and "NODES" in cells):
            return False
        if cells[title].endswith((")", "]")):
            return False
        flush_right = re.search(rf"(?:^|(?<=\S ))( +{title})(?![A-Z_])", self.header)
        if flush_right and line[flush_right.start() : flush_right.end()] == cells[title]:
            return True
        flush_left = re.search(rf"(?<![A-Z_]){title} {{2,}}", self.header)
        return flush_left is not None and len(cells[title]) >= len(flush_left[0]) - 1


def _cells(line: str, delimiter: str | None) -> list[str]:
    """Split at each delimiter, except within the quotes that a spreadsheet puts around a cell."""
    if delimiter and '"' in line:
        with contextlib.suppress(csv.Error):  # then the quotes are part of a reason
            return next(csv.reader([line], delimiter=delimiter, strict=True))
    return line.split(delimiter)


def _text(data: bytes) -> str:
    return files.as_text(formats.as_printed(formats.with_line_feeds(data))).replace("\r", "")


def find_table(name: str, data: bytes) -> Table | None:
    """Find sinfo's table, after a date or a prompt at most. Return None for other data."""
    head = _text(data[:_HEAD_CHARACTERS])
    for header in _HEADER.finditer(head):
        titles = _TITLE.findall(header[0])
        if (
            len(titles) > 1
            and all(map(_is_title, titles))
            and {"NODELIST", "HOSTNAMES"} & {*titles}
        ):
            first = head.count("\n", 0, header.start()) + 1
            lines = _text(data).split("\n")
            body = [
                (number, line)
                for number, line in enumerate(lines[first:], first + 1)
                if line.strip(' \t|,;"') and line != header[0] and not _NO_ROW.match(line)
            ]
            if "NODELIST" not in titles:
                titles[titles.index("HOSTNAMES")] = "NODELIST"
            if "STATE" not in titles and "STATECOMPLETE" in titles:
                titles[titles.index("STATECOMPLETE")] = "STATE"
            return Table(name, header[0], titles, body)
    return None


def refuse_bare_rows(name: str, data: bytes, advice: str) -> None:
    """Raise if the data starts with a row of `sinfo --noheader`, whose columns cannot be told."""
    if _BARE_ROW.match(files.as_text(data[:_HEAD_CHARACTERS]).lstrip().partition("\n")[0]):
        raise InputError(name, f"this looks like sinfo's output without its header; {advice}")


def _is_title(word: str) -> bool:
    """Say if a word is one of sinfo's titles, which a narrow column cuts, as to AVAIL_FE."""
    return word in _TITLES or (len(word) > 4 and any(t.startswith(word) for t in _TITLES))


def parse_nodes(name: str, data: bytes, *, needs_states: bool = True) -> list[Node] | None:
    """Parse sinfo's nodes. Return None for other data, and raise for too few columns."""
    if formats.lists(data, "sinfo"):
        return _joined(_of_json(name, data))
    if (table := find_table(name, data)) is None:
        return None
    rows = table.rows(["GRES", "STATE"] if needs_states else ["GRES"], _SAVE_NODES)
    return _joined([node for row in rows for node in _of_row(name, row)])


def _of_row(file: str, row: Row) -> Iterator[Node]:
    cell = row.cells
    try:
        state = _state(cell["STATE"]) if "STATE" in cell else ("UNKNOWN",)
        gres = _gpus(cell["GRES"])
    except ValueError as error:
        raise InputError(file, f"{error}; {_SAVE_NODES}", f"line {row.line}") from None
    partitions = (cell["PARTITION"].removesuffix("*"),) if cell.get("PARTITION") else ()
    reason = cell.get("REASON", "none")
    for name in row.nodes:
        yield Node(name, state, gres, partitions, reason="" if reason == "none" else reason)


def _state(text: str) -> tuple[str, ...]:
    """Parse `drng@`, `draining@` or `allocated+drain+reboot_requested`."""
    words = text.rstrip("".join(_MARKS))
    base, *flags = words.lower().split("+")
    if base not in _STATES:
        raise ValueError(f"{text!r} is not a state of a node that nodeward knows")
    return (*_STATES[base], *map(str.upper, flags), *(_MARKS[mark] for mark in text[len(words) :]))


def _gpus(gres: str) -> dict[str, int]:
    counts = values.gpus_in_gres(gres)
    if not counts and re.search(r"(?:^|,)gpu\b", gres):
        raise ValueError(f"{gres!r} has no count of GPUs")
    return counts


def _joined(nodes: Sequence[Node]) -> list[Node]:
    """Make one node of those that sinfo repeats for each of its partitions."""
    found: dict[str, Node] = {}
    for node in nodes:
        earlier = found.get(node.name, node).partitions
        partitions = tuple(dict.fromkeys([*earlier, *node.partitions]))
        found[node.name] = replace(node, partitions=partitions)
    return list(found.values())


class _Names(Struct, frozen=True):
    nodes: list[str] = []


class _State(Struct, frozen=True):
    state: values.Words


class _Gres(Struct, frozen=True):
    total: str | None = None


class _Tres(Struct, frozen=True):
    configured: str | None = None


class _Partition(Struct, frozen=True):
    name: str
    tres: _Tres = _Tres()


class _Span(Struct, frozen=True):
    minimum: int = 0
    maximum: int = 0


class _Group(Struct, frozen=True):
    nodes: _Names
    node: _State
    partition: _Partition
    gres: _Gres = _Gres()
    cpus: _Span = _Span()
    memory: _Span = _Span()


class _Document(Struct, frozen=True):
    sinfo: list[_Group]


def _of_json(name: str, data: bytes) -> list[Node]:
    """Read the groups of `sinfo --json`.

    A group has the GRES of its first node, though sinfo joins nodes by the GPUs that are in use. So
    the GPUs must add up to their partition's, or where Slurm gives none, the nodes must be alike.
    """
    groups, nodes, gpus = formats.decode(name, data, _Document).sinfo, [], Counter[str]()
    for group in groups:
        state = tuple(values.words(group.node.state))
        gres = values.gpus_in_gres(group.gres.total or "")
        nodes += [Node(each, state, gres, (group.partition.name,)) for each in group.nodes.nodes]
        gpus[group.partition.name] += sum(gres.values()) * len(group.nodes.nodes)
    for group in groups:
        partition = group.partition
        total = values.gpus_in_tres(partition.tres.configured or "").get("")
        alike = all(span.minimum == span.maximum for span in (group.cpus, group.memory))
        agrees = alike if total is None else total == gpus[partition.name]
        if len(group.nodes.nodes) > 1 and not agrees:
            cause = f"sinfo has joined nodes whose GPUs may differ; {_SAVE_NODES}"
            raise InputError(name, cause, f"partition {partition.name}")
    return nodes
