"""Runs the site's capture command before a reset or reboot wipes the state, and keeps what it wrote.

A capture comes before the agent takes the order. So the controller goes on watching the node and
can withdraw the order, and every check is made afresh afterwards. It is never a reason to fail.

    captures/TIME-KEY/capture.json   written first, so that an agent which dies does not try again
    captures/TIME-KEY/work/          the command's own, while it runs
    captures/TIME-KEY/files/         what is kept of that
"""

import contextlib
import hashlib
import logging
import os
import shutil
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from nodeward import files
from nodeward.live.agent import confined, site_commands
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.protocol.captures import CaptureEnding, CaptureRecord
from nodeward.protocol.health import Task, TaskRequest
from nodeward.sources.model import whole_address

log = logging.getLogger(__name__)
FOLDER = "{folder}"
_HOME, _RECORD, _WORK, _FILES = "captures", "capture.json", "work", "files"
_SHARES, _MOST_KEPT = 4, 50
"""One capture may take a quarter of the room, so that it cannot push out all the others."""
_OVERHEAD = 16 << 10
"""For a capture's folders and its record."""


class Captures:
    def __init__(self, state_dir: str, commands: SiteCommands) -> None:
        self._home, self._commands = Path(state_dir, _HOME).absolute(), commands
        self._share = commands.capture_size // _SHARES
        self._tried: str | None = None

    @property
    def seconds(self) -> float:
        """The longest that the command may run."""
        return self._commands.capture_timeout if self._commands.capture else 0

    def is_due(self, order: TaskRequest) -> bool:
        if not self._commands.capture or order.task not in (Task.RESET_GPU, Task.REBOOT_NODE):
            return False
        key = _key(order)
        return key != self._tried and not any(f.name.endswith(key) for f in _folders(self._home))

    def take(self, order: TaskRequest, every: Sequence[str], stopping: threading.Event) -> None:
        """Capture the node's state for an order. `every` is the addresses of all its GPUs."""
        self._tried, began = _key(order), time.monotonic()
        now, context = datetime.now(UTC), {"order": order.id}
        folder = self._home / f"{now:%Y%m%dT%H%M%S.%fZ}-{self._tried}"
        try:
            self._make_room()
            (folder / _WORK).mkdir(parents=True)
            _write(folder, CaptureRecord(now, order.task, CaptureEnding.INTERRUPTED))
            ending = self._run(folder, order, every, stopping)
            _write(folder, CaptureRecord(now, order.task, ending))
        except Exception as error:  # whatever it is, the repair matters more
            log.warning("the capture failed, and the repair goes on: %s", error, extra=context)
            return
        level = logging.INFO if ending is CaptureEnding.COMPLETE else logging.WARNING
        took = time.monotonic() - began
        log.log(level, "capture: %s after %.0f s, in %s", ending, took, folder, extra=context)

    def _make_room(self) -> None:
        """Remove the oldest captures, until one more fits."""
        self._home.mkdir(mode=0o700, exist_ok=True)
        room = self._commands.capture_size - self._share
        for count, folder in enumerate(reversed(_folders(self._home)), 1):
            room -= sum(confined.room_for(s.st_size) for _, s in confined.entries_of(folder))
            if room < 0 or count >= _MOST_KEPT:
                shutil.rmtree(folder, ignore_errors=True)

    def _run(
        self, folder: Path, order: TaskRequest, every: Sequence[str], stopping: threading.Event
    ) -> CaptureEnding:
        work, size = folder / _WORK, self._share - _OVERHEAD
        # An agent that cannot save its state refuses the order.
        if shutil.disk_usage(work).free < 2 * self._share:
            return CaptureEnding.NO_ROOM
        gpus, every = [*map(whole_address, order.gpus)], [*map(whole_address, every)]
        words = site_commands.filled(self._commands.capture, gpus, every)
        command = [word.replace(FOLDER, str(work)) for word in words]
        variables = {"NODEWARD_GPUS": ",".join(gpus), "NODEWARD_CAPTURE_DIR": str(work)}
        log.info("capturing the state, for at most %g s", self.seconds, extra={"order": order.id})
        try:
            limits = confined.Limits(self.seconds, size)
            return confined.run(command, variables, work, limits, stopping)
        finally:
            _keep(work, folder / _FILES, size)


def _key(order: TaskRequest) -> str:
    """Name what an order asks for. One that is withdrawn and given again has a new id, but this key."""
    return hashlib.sha256(f"{order.repair} {order.task} {order.boot_id}".encode()).hexdigest()[:12]


def _folders(home: Path) -> list[Path]:
    """List the captures, oldest first."""
    with contextlib.suppress(OSError):
        return sorted(home.glob("[0-9]*T*Z-*"))
    return []


def _keep(work: Path, kept: Path, room: int) -> None:
    """Move the plain files out, cut to fit, and remove the folder, so that no more can be made."""
    plain = [(s.st_size, path) for path, s in confined.entries_of(work) if stat.S_ISREG(s.st_mode)]
    kept.mkdir()
    for size, path in sorted(plain):
        if size and room >= confined.room_for(0):
            with contextlib.suppress(OSError):
                moved = path.rename(kept / "_".join(path.relative_to(work).parts))
                # Another link to it may be a file of the system's.
                if size > room and moved.stat().st_nlink > 1:
                    moved.unlink()
                    continue
                if size > room:
                    os.truncate(moved, room)
                room -= confined.room_for(size)
    shutil.rmtree(work, ignore_errors=True)


def _write(folder: Path, record: CaptureRecord) -> None:
    """Write the record, and put the capture on the disk, as a reboot may follow."""
    files.save(str(folder / _RECORD), [msgspec.json.encode(record)])
    for path in [*(folder / _FILES).glob("*"), folder / _RECORD, folder, folder.parent]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def stored_in(state_dir: str) -> Iterator[tuple[CaptureRecord, list[Path]]]:
    """Yield each capture whose record can be read, oldest first, with its files."""
    for folder in _folders(Path(state_dir, _HOME)):
        try:
            record = msgspec.json.decode((folder / _RECORD).read_bytes(), type=CaptureRecord)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            continue
        found = (entry for name in (_FILES, _WORK) for entry in confined.entries_of(folder / name))
        yield record, [path for path, status in found if stat.S_ISREG(status.st_mode)]
