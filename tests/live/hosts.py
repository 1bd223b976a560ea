"""Where each system keeps NVIDIA's driver, by its vendor's source. A path with `->` is a link."""

import os
import shutil
from pathlib import Path

from tests.live.machine import driver_root

TRIPLET = f"{os.uname().machine}-linux-gnu"
NVML, OPERATOR, GKE = "libnvidia-ml.so.1", "run/nvidia/driver", "home/kubernetes/bin/nvidia"
LAYOUTS = {
    "operator on Ubuntu": [
        f"{OPERATOR}/usr/lib/{TRIPLET}/{NVML}",
        f"{OPERATOR}/usr/bin/nvidia-smi",
        f"{OPERATOR}/etc/os-release",
    ],
    "operator on Red Hat": [
        f"{OPERATOR}/usr/lib64/{NVML}",
        f"{OPERATOR}/usr/bin/nvidia-smi",
        f"{OPERATOR}/etc/os-release",
    ],
    "Ubuntu": [f"usr/lib/{TRIPLET}/{NVML}", "usr/bin/nvidia-smi"],
    "Amazon Linux": [f"usr/lib64/{NVML}", "usr/bin/nvidia-smi"],
    "GKE": [f"{GKE}/lib64/{NVML}", f"{GKE}/bin/nvidia-smi"],
    "Debian": [
        f"usr/lib/{TRIPLET}/nvidia/current/{NVML}",
        f"etc/alternatives/nvml -> /usr/lib/{TRIPLET}/nvidia/current/{NVML}",
        f"usr/lib/{TRIPLET}/{NVML} -> /etc/alternatives/nvml",
        "usr/lib/nvidia/current/nvidia-smi",
        "etc/alternatives/nvidia-smi -> /usr/lib/nvidia/current/nvidia-smi",
        "usr/bin/nvidia-smi -> /etc/alternatives/nvidia-smi",
    ],
    "Talos 1.12": [
        f"usr/local/glibc/usr/lib/{NVML}",
        "usr/local/glibc/lib -> usr/lib/",
        "usr/local/bin/nvidia-smi",
    ],
    "Talos 1.13": [
        f"usr/local/lib/{NVML}",
        "usr/local/bin/nvidia-smi",
        "usr/bin/nvidia-smi -> /usr/local/bin/nvidia-smi",
    ],
    "Bottlerocket": [
        f"sys-root/usr/lib/nvidia/tesla/{NVML}",
        "sys-root/usr/libexec/nvidia/tesla/bin/nvidia-smi",
        "usr -> ./sys-root/usr",
    ],
}


def lay_out(host, layout):
    """Makes a host's root. Its library is the stand-in, and its programs are empty."""
    for entry in [*LAYOUTS[layout], "etc/hostname"]:
        name, _, target = entry.partition(" -> ")
        (path := Path(host, name)).parent.mkdir(parents=True, exist_ok=True)
        if target:
            path.symlink_to(target)
        elif path.name == NVML:
            shutil.copy(Path(driver_root().name, "usr/lib64", NVML), path)
        else:
            path.touch(0o755)
