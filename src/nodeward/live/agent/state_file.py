"""Where an agent keeps its memory."""

import fcntl
import logging
import os
import time
from pathlib import Path

import msgspec

from nodeward import files
from nodeward.errors import InputError
from nodeward.health.agent_state import FORMAT_VERSION, AgentState

log = logging.getLogger(__name__)


class _Head(msgspec.Struct):
    version: int


class StateFile:
    """It holds the folder's lock until it is closed, waiting at most `patience` seconds for it."""

    def __init__(self, folder: str, patience: float = 0) -> None:
        self._path = Path(folder, "agent.json")
        try:
            Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise InputError(folder, f"cannot keep state here: {files.os_cause(error)}") from None
        deadline = time.monotonic() + patience
        while not self._try_lock():
            if time.monotonic() >= deadline:
                self.close()
                raise InputError(folder, "another agent is using this folder")
            time.sleep(0.05)

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def load(self) -> AgentState | None:
        """None if the agent is new here. A damaged file is set aside, as watching must go on."""
        try:
            data = self._path.read_bytes()
            if (version := msgspec.json.decode(data, type=_Head).version) != FORMAT_VERSION:
                cause = f"it has format version {version}, and this nodeward reads {FORMAT_VERSION}"
                raise InputError(str(self._path), f"{cause}; upgrade")
            return msgspec.json.decode(data, type=AgentState)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(str(self._path), files.os_cause(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            kept = self._path.replace(self._path.with_suffix(f".damaged-{int(time.time())}"))
            log.error("%s is damaged (%s), and is kept as %s", self._path, error, kept.name)
            return None

    def save(self, memory: AgentState) -> None:
        """It is on the disk when this returns, as a reboot may follow."""
        with files.replacing(str(self._path)) as scratch, scratch.open("wb") as file:
            file.write(msgspec.json.encode(memory))
            file.flush()
            os.fsync(file.fileno())
        os.fsync(self._folder)

    def close(self) -> None:
        os.close(self._folder)
