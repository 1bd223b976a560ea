"""Synthetic syslog."""

import gzip
import random
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, tzinfo=UTC)
CHATTER = [
    "systemd[1]: Started Session {a} of User root.",
    "sshd[{a}]: Accepted publickey for deploy from 10.0.{b}.7 port {a} ssh2: ED25519 SHA256:{c:x}",
    'kubelet[{a}]: I0301 reconciler.go:{b}] "VerifyControllerAttachedVolume started" uid="{c:x}"',
    "kernel: [{uptime:.6f}] IPv6: ADDRCONF(NETDEV_CHANGE): cali{c:x}: link becomes ready",
    'containerd[{a}]: level=info msg="StartContainer for {c:x} returns successfully"',
    "kernel: [{uptime:.6f}] mlx5_core 0000:{b:02x}:00.0: Port module event: Cable plugged",
    "slurmd[{a}]: launch task StepId={a}.0 request from UID:{b} HOST:10.1.0.{b} PORT:{a}",
]
FAULTS = [
    "31, pid={a}, name=python3, Ch 000000{b:02x}, intr 00000000. MMU Fault: ENGINE GRAPHICS "
    "GPCCLIENT_T1_8 faulted @ 0x7f{b:02x}_{c:08x}. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ",
    "13, pid={a}, name=pt_main_thread, Graphics Exception: ESR 0x{c:x}=0xc04000b 0x57c734=0x{b:x}",
    "95, pid={a}, name=trainer, Uncontained: FBHUB. RST: Yes, D-RST: No",
    "43, pid={a}, name=python3, Ch 000000{b:02x}",
]


def _line(r, seconds, host, template):
    time = START + timedelta(seconds=seconds)
    numbers = {"a": r.randrange(1, 4_000_000), "b": r.randrange(256), "c": r.getrandbits(32)}
    text = template.format(uptime=1000 + seconds, **numbers)
    return f"{time.isoformat(timespec='microseconds')} {host} {text}\n"


def _fault(r, seconds, host):
    start = f"kernel: [{{uptime:.6f}}] NVRM: Xid (PCI:0000:{r.randrange(8) * 16 + 27:02x}:00): "
    return _line(r, seconds, host, start + r.choice(FAULTS))


def _chatter(r, host, lines):
    return "".join(_line(r, n / 100, host, r.choice(CHATTER)) for n in range(lines)).encode()


def write_quiet(path, size, host="gpu-001", seed=0, opener=open):
    """Other programs' lines, with an Xid every 8 MB."""
    r = random.Random(seed)
    filler = _chatter(r, host, min(60_000, size // 140))
    with opener(path, "wb") as file:
        for number in range(max(1, round(size / len(filler)))):
            file.write(filler + _fault(r, 600 * (number + 1), host).encode())


def write_tree(folder, hosts, size):
    for number in range(hosts):
        path = folder / f"gpu-{number:03}" / "syslog.2.gz"
        path.parent.mkdir(parents=True)
        write_quiet(path, size, path.parent.name, number, lambda *a: gzip.open(*a, compresslevel=6))  # noqa: SIM115


def write_storm(path, lines):
    """Eight hosts of eight GPUs, interleaved, at about 2,000 lines a second."""
    r = random.Random(0)
    with path.open("w") as file:
        for number in range(lines):
            file.write(_fault(r, (number + r.random()) / 2000, f"gpu-{r.randrange(8):03}"))
