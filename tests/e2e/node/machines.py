"""Real nodes in QEMU, under software emulation. Only they are ever rebooted.

python -m tests.e2e.node.machines   builds the image and the disk, which are kept in .tools/node
"""

import compileall
import gzip
import hashlib
import io
import json
import os
import py_compile
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.e2e.api import until

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[2]
CACHE = CHECKOUT / ".tools/node"
IMAGES, DISK = CACHE / "image", CACHE / "disk"
LIBRARIES = "lib/python3.11/site-packages"
"""Below /opt/nodeward, where the node has nodeward for Debian's own Python."""
_SSH = {
    "IdentitiesOnly": "yes",
    "BatchMode": "yes",
    "ConnectTimeout": "20",
    "ServerAliveInterval": "20",
    "StrictHostKeyChecking": "no",
    "UserKnownHostsFile": "/dev/null",
    "LogLevel": "error",
}


def wait(condition, what, timeout=600):
    return until(condition, what, timeout, pause=1)


def image(verb, variant, *command):
    done = subprocess.run(
        [HERE / "image.sh", verb, IMAGES, variant, *command], text=True, capture_output=True
    )
    assert verb == "run" or done.returncode == 0, done.stdout + done.stderr
    return done


def layers(variant):
    """The files of a built image's layers, from the base up."""

    def blob(entry):
        return IMAGES / variant / "blobs" / entry["digest"].replace(":", "/")

    (manifest,) = json.loads((IMAGES / variant / "index.json").read_text())["manifests"]
    return [blob(layer) for layer in json.loads(blob(manifest).read_text())["layers"]]


def unpacked_sizes(variant):
    return [len(gzip.decompress(layer.read_bytes())) for layer in layers(variant)]


def archive(*folders, leave_out=()):
    """A tar of what is in the folders. Each is a path, and the name to give it."""
    with io.BytesIO() as data:
        with tarfile.open(fileobj=data, mode="w") as tar:
            for path, name in folders:
                tar.add(path, name, filter=lambda m: None if Path(m.name).name in leave_out else m)
        return data.getvalue()


class VirtualMachine:
    """`api` is the address of an API server on loopback, which it reaches as 10.96.0.1:443."""

    def __init__(self, name, folder, api=None, disk=None):
        self.name, self.folder = name, Path(folder)
        if disk is None:
            disk = self.folder / f"{name}.qcow2"
            fresh = [
                "qemu-img",
                "create",
                "-q",
                "-f",
                "qcow2",
                "-F",
                "raw",
                "-b",
                DISK / "disk.raw",
            ]
            subprocess.run([*fresh, disk], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        network = "user,model=virtio-net-pci,restrict=on,ipv6=off,net=10.96.0.0/24"
        network += f",hostfwd=tcp:127.0.0.1:{self._port}-10.96.0.15:22"
        if api:
            network += f",guestfwd=tcp:10.96.0.1:443-cmd:socat - TCP:{api}"
        kernel = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off apparmor=0"
        form = disk.suffix[1:]
        self.qemu = subprocess.Popen(  # the kernel has NVMe and ext4 built in, so no initrd
            [
                *["qemu-system-x86_64", "-accel", "tcg", "-machine", "q35", "-cpu", "max,la57=off"],
                *["-smp", "1", "-m", "2G", "-nodefaults", "-display", "none", "-nic", network],
                *["-serial", f"file:{self.folder}/{name}.console", "-device", "virtio-rng-pci"],
                *["-kernel", DISK / "vmlinuz", "-append", f"{kernel} systemd.hostname={name}"],
                *["-drive", f"file={disk},format={form},if=none,id=disk,cache=unsafe"],
                *["-device", "nvme,drive=disk,serial=disk"],
            ],
            stdin=subprocess.DEVNULL,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.wait()

    def attempt(self, command, data=b""):
        assert self.qemu.poll() is None, f"{self.name} is off"
        options = [f"-o{name}={value}" for name, value in _SSH.items()]
        ssh = ["ssh", "-F", "none", "-i", DISK / "key", "-p", str(self._port), *options]
        return subprocess.run([*ssh, "root@127.0.0.1", command], input=data, capture_output=True)

    def run(self, command, data=b""):
        """Runs a shell command as root, and returns what it prints."""
        done = self.attempt(f"set -e; {command}", data)
        assert done.returncode == 0, f"{command}: {done.stdout.decode()}{done.stderr.decode()}"
        return done.stdout.decode().strip()

    def write(self, path, text):
        self.run(f"install -D /dev/stdin {path}", text.encode())

    @property
    def boot_id(self):
        """Empty while it is down."""
        return self.attempt("cat /proc/sys/kernel/random/boot_id").stdout.decode().strip()

    def await_boot(self):
        wait(lambda: self.boot_id, f"{self.name} boots")

    def add_gpus(self):
        """Installs the stand-ins for two GPUs, their driver and their tools."""
        with tempfile.TemporaryDirectory() as folder:
            stand_ins = shutil.copytree(HERE / "stand_ins", Path(folder, "stand_ins"))
            source, library = CHECKOUT / "tests/live/nvml.c", stand_ins / "libnvidia-ml.so.1"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
            self.run("tar -xo -C /opt; /opt/stand-ins/install", archive((stand_ins, "stand-ins")))

    def kernel_says(self, line):
        self.run("cat >/sys/module/say/parameters/line", f"{line}\n".encode())

    def load_image(self):
        """Imports the slim image. The layers that the disk came with need not travel again."""
        there = json.loads((DISK / "layers.json").read_text())
        data = archive((IMAGES / "slim", "."), leave_out=there)
        self.run("ctr -n k8s.io images import -", data)

    def install_nodeward(self):
        """Puts this checkout beside its libraries, as pip would, which takes minutes here."""
        with tempfile.TemporaryDirectory() as folder:
            source = shutil.copytree(CHECKOUT / "src/nodeward", Path(folder, "nodeward"))
            hashed = py_compile.PycInvalidationMode.UNCHECKED_HASH
            compileall.compile_dir(source, force=True, quiet=1, invalidation_mode=hashed)
            self.run(f"tar -xo -C /opt/nodeward/{LIBRARIES}", archive((source, "nodeward")))
        script = (
            "#!/opt/nodeward/bin/python\nfrom nodeward.cli import main\nraise SystemExit(main())\n"
        )
        self.write("/usr/local/bin/nodeward", script)


def _libraries(folder):
    """Makes the node's /opt/nodeward, with what the slim image has."""
    packages = folder / LIBRARIES
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--only-binary=:all:", "--python-version=3.11", f"--target={packages}"]
    subprocess.run([*pip, "-c", CHECKOUT / "requirements-dev.txt", CHECKOUT], check=True)
    for name in ("nodeward", "polars", "_polars_runtime_32", "scipy", "scipy.libs"):
        shutil.rmtree(packages / name)
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to("/usr/bin/python3")
    (folder / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")


def prepare():
    """Builds the image, and the disk unless that is there."""
    image("build", "slim")
    inputs = (HERE / "disk.sh").read_bytes() + (CHECKOUT / "requirements-dev.txt").read_bytes()
    stamp = DISK / hashlib.sha256(inputs + os.environ.get("K8S_BIN", "").encode()).hexdigest()
    if stamp.exists():
        return
    shutil.rmtree(DISK, ignore_errors=True)
    DISK.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        _libraries(libraries := Path(folder, "nodeward"))
        subprocess.run([HERE / "disk.sh", DISK, libraries, IMAGES / "slim"], check=True)
    with VirtualMachine("first", DISK, disk=DISK / "disk.raw") as machine:  # to unpack the images
        machine.await_boot()
        wait(lambda: machine.attempt("ctr version").returncode == 0, "containerd starts")
        machine.run("for f in /images/*; do ctr -n k8s.io images import $f; done; rm -r /images")
        machine.attempt("systemctl poweroff")
        assert machine.qemu.wait(300) == 0
    (DISK / "layers.json").write_text(json.dumps([layer.name for layer in layers("slim")]))
    stamp.touch()


if __name__ == "__main__":
    prepare()
