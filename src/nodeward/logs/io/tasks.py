"""Turns the paths that a user names into shares of work."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from nodeward import files, streams
from nodeward.errors import InputError
from nodeward.logs.events import Skipped
from nodeward.logs.io import archives, machine
from nodeward.logs.io.archives import Haul, Unpacker
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.pieces import PieceScanner, calendar_for
from nodeward.logs.parse.rows import Source
from nodeward.parallel import cores

_COST_OF_A_FILE = 64 << 10
"""Opening a file takes about as long as searching this many bytes."""
_PARTS_PER_CORE = 16
"""A very large file is cut into this many parts for each core, if they are larger."""


class ReadMode(Enum):
    FILE = auto()
    PART = auto()
    PIPE = auto()
    """A pipe can be read only once, and only by this process."""


class ReadTask(NamedTuple):
    path: str
    source: Source
    mode: ReadMode
    size: int = 0
    start: int = 0
    stop: int | None = None

    @property
    def cost(self) -> int:
        return self.size + _COST_OF_A_FILE


def plan(paths: Sequence[str], options: ReadOptions, skipped: list[Skipped]) -> list[ReadTask]:
    """Make the tasks that read `paths`. A file counts once, however often it is named or linked."""
    tasks: list[ReadTask] = []
    seen = {os.path.realpath(options.save)} if options.save and options.save not in paths else set()
    for path in sorted(set(paths)):
        try:
            for file in _files(path, skipped):
                if (real := os.path.realpath(file)) not in seen:
                    seen.add(real)
                    tasks += _tasks(file, options)
        except OSError as error:
            raise InputError(files.display_name(path), files.os_cause(error)) from None
    return tasks


def protect(path: str) -> None:
    """Raise if `--save` would replace anything but an earlier event file."""
    head = _head(path) if files.exists(path) and Path(path).is_file() else b""
    if head and not head.startswith(archives.PARQUET_MAGIC):
        raise InputError(path, "it exists and is not an event file, so --save leaves it alone")


def _files(path: str, skipped: list[Skipped]) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        skipped.append(Skipped(files.display_name(error.filename), files.os_cause(error)))

    if path == files.STDIN or not Path(path).is_dir():
        yield path
    elif found := [str(file) for file in files.walk(Path(path), unreadable)]:
        yield from found
    else:
        raise InputError(files.display_name(path), "this folder holds no file that can be read")


def _tasks(path: str, options: ReadOptions) -> list[ReadTask]:
    name = files.display_name(path)
    if path == files.STDIN or not stat.S_ISREG((status := Path(path).stat()).st_mode):
        if path != files.STDIN and not stat.S_ISFIFO(status.st_mode):
            raise InputError(name, "not a file or a pipe; give no path to read this machine's log")
        return [ReadTask(path, Source(name, time.time()), ReadMode.PIPE)]
    # A date of 1970 is one that a build or a copy wiped.
    source = Source(name, status.st_mtime if status.st_mtime > 86400 * 400 else time.time())
    path, size = str(Path(path).absolute()), status.st_size
    if size <= options.piece_bytes or not archives.is_plain_text(_head(path), options):
        return [ReadTask(path, source, ReadMode.FILE, size)]
    part = min(size // (_PARTS_PER_CORE * cores()), 8 * options.piece_bytes)
    starts = range(0, size, max(part, options.piece_bytes))
    return [
        ReadTask(path, source, ReadMode.PART, (stop or size) - start, start, stop)
        for start, stop in zip_longest(starts, starts[1:])
    ]


def _head(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(streams.HEAD_BYTES)
    except OSError:
        return b"\x01" * 8  # not plain text; the one task for it reports the cause


def perform(tasks: Sequence[ReadTask], options: ReadOptions, shelf: str | None) -> Haul:
    """Carry out tasks, as a worker does. Without a shelf, rows travel in the result."""
    haul = Haul()
    for task in tasks:
        try:
            _perform(task, options, shelf, haul)
        except OSError as error:
            haul.skipped.append(Skipped(task.source.name, files.os_cause(error)))
        except InputError as error:
            haul.skipped.append(Skipped(task.source.name, error.cause))
    return haul


def _perform(task: ReadTask, options: ReadOptions, shelf: str | None, haul: Haul) -> None:
    unpacker = Unpacker(options, shelf, haul)
    with files.opened(task.path) as stream:
        seekable = task.mode is not ReadMode.PIPE
        head = os.pread(stream.fileno(), streams.HEAD_BYTES, 0) if seekable else b""
        if head.startswith(archives.JOURNAL_MAGIC):
            with machine.journal_file(task.path) as text:
                unpacker.read(task.source, text)
        elif head.startswith(archives.PARQUET_MAGIC):
            from nodeward.logs.io import saved

            haul.pieces += saved.load(task.path, task.source.name, options, shelf)
        elif task.mode is ReadMode.PART:
            calendar = calendar_for(head, task.source, options)
            scanner = PieceScanner(task.source, calendar, options, shelf)
            haul.pieces.append(scanner.scan(stream, task.start, task.stop))
        else:
            unpacker.read(task.source, stream)
