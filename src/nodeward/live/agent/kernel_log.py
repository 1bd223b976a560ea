"""Follows /dev/kmsg from its oldest record."""

import os
import select
import stat
import time

from nodeward import files
from nodeward.errors import InputError

_READ_BYTES, _MOST_READS, _MOST_BYTES = 64 << 10, 5000, 1 << 20
_POLL_SECONDS = 0.05


class KernelLog:
    def __init__(self, path: str) -> None:
        self._path, self._rest = path, b""
        try:
            self._file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            hint = "; it takes root, or CAP_SYSLOG" if isinstance(error, PermissionError) else ""
            raise InputError(path, files.os_cause(error) + hint) from None
        self._at_end = False
        self._pollable = not stat.S_ISREG(os.fstat(self._file).st_mode)

    def lines(self) -> list[bytes]:
        """Read some of the records that have come, without waiting."""
        chunks, size = [self._rest], 0
        while len(chunks) < _MOST_READS and size < _MOST_BYTES:
            try:
                chunk = os.read(self._file, _READ_BYTES)  # the device gives one record at a time
            except BrokenPipeError:  # an overrun, which the sequence numbers will show
                continue
            except BlockingIOError:
                break
            except OSError as error:
                raise InputError(self._path, files.os_cause(error)) from None
            self._at_end = not chunk
            if self._at_end:
                break
            chunks.append(chunk)
            size += len(chunk)
        *lines, rest = b"".join(chunks).split(b"\n")
        self._rest = rest[:_READ_BYTES]
        return lines

    def wait(self, seconds: float) -> None:
        if self._pollable and not self._at_end:
            select.select([self._file], [], [], seconds)
        else:
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        os.close(self._file)
