"""A stand-in for a GPU node's hardware: NVML's library, the kernel log, /proc, /sys, reset and reboot."""

import contextlib
import functools
import shlex
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

from tests.lines import xid
from tests.live.sysfs import Sysfs, write

COMMANDS = ("stop", "reset", "restore", "plugin", "reboot", "check")
_CALL = (
    "import _socket, sys; s = _socket.socket(_socket.AF_UNIX); s.connect(sys.argv[1]); "
    "s.send(' '.join(sys.argv[2:]).encode()); said = s.recv(999).decode() or 'no machine'; "
    "sys.exit(said != 'ok' and said)"
)
FAULTS = {  # the line, and what the GPU then says of itself
    "hang": (119, "Timeout waiting for RPC from GSP", {"recovery": 1}),
    "off_bus": (79, "GPU has fallen off the bus.", {"lost": 1}),
    "remap": (63, "Row Remapper: New row marked for remapping", {"remap_pending": 1}),
    "worn": (64, "Row Remapper: failed to remap the row", {"remap_failed": 1}),
}


@functools.cache
def driver_root(*lacking):
    """Builds the stand-in for NVML, without these functions."""
    root = tempfile.TemporaryDirectory(prefix="nodeward-driver-")
    library = Path(root.name, "usr/lib64/libnvidia-ml.so.1")
    library.parent.mkdir(parents=True)
    source = Path(__file__).with_name("nvml.c")
    hidden = [f"-D{name}=without_{name}" for name in lacking]
    subprocess.run(["cc", "-shared", "-fPIC", *hidden, "-o", library, source], check=True)
    return root


class Machine:
    """`hooks[name](gpus)` runs before a command's effect, and fails it by returning why."""

    has_released_agent = False

    def __init__(self, folder, gpus=4, model="NVIDIA H100 80GB HBM3", architecture=9):
        self.folder, self.count = Path(folder), gpus
        self.done, self.hooks, self.on_reboot = [], {}, self.boot
        self.lock = threading.RLock()
        (self.folder / "proc/sys/kernel/random").mkdir(parents=True)
        self.sysfs = Sysfs(self.folder / "sys")
        for gpu in range(gpus):
            # Minor numbers need not follow the order on the bus.
            self.set(
                gpu, bus=0x10 + gpu, minor=gpus - 1 - gpu, model=model, architecture=architecture
            )
            self.swap(gpu)
        self.set(None, count=gpus)
        self.boot()
        self._socket = tempfile.TemporaryDirectory(prefix="nw-")  # a socket's path must be short
        self._server = socketserver.ThreadingUnixStreamServer(f"{self._socket.name}/s", self._serve)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._socket.cleanup()

    @property
    def environment(self):
        return {
            "NODEWARD_DRIVER_ROOTS": driver_root().name,
            "STAND_IN_GPUS": str(self.folder / "gpus"),
            "NODEWARD_CONFIG": "",
        }

    @property
    def paths(self):
        return {name: str(self.folder / name) for name in ("state_dir", "kmsg", "proc")}

    def command(self, name):
        return sys.executable, "-IS", "-c", _CALL, f"{self._socket.name}/s", name, "{gpus}"

    def flags(self, commands=COMMANDS):
        """For `nodeward agent`."""
        flags = [f"--{name.replace('_', '-')}={path}" for name, path in self.paths.items()]
        if not self.has_released_agent:  # which knows no DCGM
            flags.append("--dcgmi-command=")  # or it would stress this machine's own GPUs
        return flags + [f"--{name}-command={shlex.join(self.command(name))}" for name in commands]

    def _fact(self, gpu, name):
        return self.folder / "gpus" / ("" if gpu is None else str(gpu)) / name

    def set(self, gpu, **facts):
        for name, value in facts.items():
            write(self._fact(gpu, name), str(value))

    def get(self, gpu, name):
        return self._fact(gpu, name).read_text()

    @staticmethod
    def pci(gpu):
        return f"0000:{0x10 + gpu:02x}:00"

    def swap(self, gpu):
        self.set(gpu, uuid=f"GPU-{uuid.uuid4()}", remap_failed=0, persistent=0)

    def boot(self):
        with self.lock:
            self.boot_id, self.sequence = str(uuid.uuid4()), 0
            write(self.folder / "proc/sys/kernel/random/boot_id", f"{self.boot_id}\n")
            write(self.folder / "kmsg", "")
            for gpu in range(self.count):
                self.set(gpu, lost=0, recovery=0, remap_pending=0)
            self.log("Linux version 6.8.0 (synthetic)")

    def log(self, *messages, priority=4, uptime=None):
        micros = int((time.monotonic() if uptime is None else uptime) * 1e6)
        with self.lock, (self.folder / "kmsg").open("a") as file:
            numbered = enumerate(messages, self.sequence)
            file.write("".join(f"{priority},{n},{micros},-;{text}\n" for n, text in numbered))
            self.sequence += len(messages)

    def fault(self, kind, gpu=0, **how):
        code, text, facts = FAULTS[kind]
        with self.lock:
            self.set(gpu, **facts)
            self.log(xid(code, text, f"{0x10 + gpu:02x}"), **how)

    @property
    def sick(self):
        flags = ("lost", "recovery", "remap_pending", "remap_failed")
        return [gpu for gpu in range(self.count) if any(self.get(gpu, f) != "0" for f in flags)]

    def did(self, *names):
        return [name for name, _ in self.done if name in names]

    def _serve(self, connection, *_):
        name, _, listed = connection.recv(999).decode().partition(" ")
        named = [gpu for gpu in range(self.count) if f"{self.pci(gpu)}.0" in listed.split(",")]
        gpus = named if listed else list(range(self.count))
        self.done.append((name, gpus))
        failure = self.hooks.get(name, lambda gpus: None)(gpus) or self._carry_out(name, gpus)
        with contextlib.suppress(OSError):  # its agent may have been killed meanwhile
            connection.send((failure or "ok").encode())
        if name == "reboot" and not failure:
            self.on_reboot()

    def _carry_out(self, name, gpus):
        with self.lock:
            for gpu in gpus if name == "reset" else ():
                if self.get(gpu, "lost") != "0":
                    return "Unable to determine the device handle"
                if self.get(gpu, "persistent") != "0":
                    return "In use by another client"
                self.set(gpu, recovery=0, remap_pending=0)
        return None
