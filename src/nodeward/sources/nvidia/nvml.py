"""NVML, at arm's length: see `nvml_child`."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nodeward.sources.nvidia.readings import NvmlSnapshot

_CHILD = [sys.executable, "-P", str(Path(__file__).with_name("nvml_child.py"))]


class Nvml:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._hung: subprocess.Popen[bytes] | None = None

    def survey(self) -> NvmlSnapshot:
        return self._run()

    def set_persistence(self, uuids: Sequence[str], on: bool) -> str | None:
        """Why it failed, if it did."""
        return self._run("persistence", str(int(on)), *uuids).error

    def _run(self, *arguments: str) -> NvmlSnapshot:
        no_answer = NvmlSnapshot(error=f"no answer in {self._timeout:g} s", hung=True)
        # A process that sleeps in the driver cannot be killed, and such must not pile up.
        if self._hung and self._hung.poll() is None:
            return no_answer
        try:
            child = subprocess.Popen(
                [*_CHILD, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            return NvmlSnapshot(error=str(error))
        try:
            said, complaint = child.communicate(timeout=self._timeout)
        except subprocess.TimeoutExpired:
            child.kill()
            self._hung = child
            return no_answer
        try:
            return msgspec.json.decode(said.splitlines()[-1], type=NvmlSnapshot)
        except (msgspec.DecodeError, IndexError):
            last = complaint.decode(errors="replace").strip().rpartition("\n")[2][:200]
            return NvmlSnapshot(
                error=f"its reader ended with status {child.returncode}. {last}".strip()
            )
