#!/usr/bin/env bash
# Builds a node's disk, as root: Debian with systemd, containerd, a kubelet, Slurm and Python.
# Nothing is mounted on this machine. It leaves DIR/disk.raw, DIR/vmlinuz and the ssh key DIR/key.
#
#   disk.sh DIR LIBRARIES IMAGE   with these Python libraries, and this OCI layout in /images
set -euo pipefail
dir=$(cd "$1" && pwd -P)
root=$dir/root
PATH=${K8S_BIN:+$K8S_BIN:}$PATH

put() { install -D -m "${2:-644}" /dev/stdin "$root/$1"; } # PATH [MODE]

# The kernel's package insists on a maker of initrds, which would fail without /proc.
# shellcheck disable=SC2016  # apt expands these
debian() {
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u |
    mmdebstrap --quiet --mode=root --variant=essential --skip=chroot/mount --aptopt='Acquire::Check-Valid-Until "false"' \
      --dpkgopt='path-exclude=/etc/kernel/postinst.d/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
      --dpkgopt=path-exclude=/usr/sbin/update-tirfs --essential-hook='ln -s true "$1/usr/bin/update-tirfs"' \
      --include=linux-image-cloud-amd64,linux-headers-cloud-amd64,tiny-initramfs,make,systemd-sysv,udev,dbus,mount \
      --include=dropbear,nftables,containerd,runc,containernetworking-plugins,busybox-static \
      --include=python3,python3-grpcio,slurmctld,slurmd,slurm-client,munge "" "$root" -
}

# A write to /dev/kmsg never has the kernel's facility, so a module says what is written to its parameter.
module() {
  put usr/src/say/say.c <<'C'
#include <linux/module.h>
static int say(const char *line, const struct kernel_param *unused) { pr_warn("%s", line); return 0; }
static const struct kernel_param_ops ops = {.set = say};
module_param_cb(line, &ops, NULL, 0200);
MODULE_LICENSE("GPL");
C
  put usr/src/say/Kbuild <<<'obj-m := say.o'
  chroot "$root" sh -ec 'v=$(ls /lib/modules); make -s -C /lib/modules/$v/build M=/usr/src/say
    cp /usr/src/say/say.ko /lib/modules/$v; depmod $v'
  put etc/modules-load.d/node.conf <<<$'overlay\nsay'
}

# An archive as `docker save` writes it. It sleeps, so it serves as the pause image too.
busybox() {
  local at=$dir/busybox applet
  install -D "$root/bin/busybox" "$at/files/bin/busybox"
  for applet in $("$root/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$at/files/bin/$applet"; done
  tar -cf "$at/layer.tar" -C "$at/files" bin
  cat >"$at/config.json" <<JSON
{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$at/layer.tar" | cut -c-64)"]}}
JSON
  echo '[{"Config": "config.json", "RepoTags": ["localhost/busybox:1"], "Layers": ["layer.tar"]}]' >"$at/manifest.json"
  tar -c -C "$at" manifest.json config.json layer.tar | put images/busybox.tar
  rm -r "$at"
}

# The node reaches only the API server, at its service address. So do its pods, with no kube-proxy or DNS.
configure() {
  put etc/fstab <<<'/dev/nvme0n1 / ext4 noatime 0 0'
  put etc/hosts <<<'127.0.0.1 localhost gpu control'
  put etc/resolv.conf </dev/null
  put etc/machine-id < <(openssl rand -hex 16)
  put etc/systemd/network/eth.network <<<$'[Match]\nName=e*\n[Network]\nAddress=10.96.0.15/24\nGateway=10.96.0.2\nIPForward=ipv4'
  # The sleeping pause process ignores SIGTERM, which would hold a reboot for 90 s.
  put etc/systemd/system.conf.d/stop.conf <<<$'[Manager]\nDefaultTimeoutStopSec=10s'
  put etc/nftables.conf <<<'table ip pods { chain out { type nat hook postrouting priority 100; ip saddr 10.244.0.0/24 oifname "e*" masquerade; }; }'
  put etc/cni/net.d/pods.conflist <<'JSON'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "dataDir": "/run/cni-ipam"}}]}
JSON
  put etc/containerd/config.toml <<'TOML'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
TOML
  put etc/kubernetes/kubelet.yaml <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
enableServer: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100 # an image could not be pulled again
YAML
  put etc/systemd/system/kubelet.service <<'UNIT'
[Unit]
After=containerd.service systemd-networkd.service
ConditionPathExists=/etc/kubernetes/kubeconfig
[Service]
ExecStart=/usr/local/bin/kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubeconfig --node-ip 10.96.0.15
Restart=always
[Install]
WantedBy=multi-user.target
UNIT
  put usr/local/bin/kubelet 755 <"$(command -v kubelet)"
  rm -f "$dir/key"
  ssh-keygen -q -t ed25519 -N '' -C testbed -f "$dir/key"
  put root/.ssh/authorized_keys <"$dir/key.pub"
  chroot "$root" systemctl -q enable kubelet systemd-networkd nftables
  chroot "$root" systemctl -q disable slurmctld slurmd munge
  chroot "$root" systemctl -q mask getty.target timers.target e2scrub_reap systemd-networkd-wait-online
}

rm -rf "$root" "$dir/disk.raw"
debian; module; busybox; configure
cp "$root"/boot/vmlinuz-* "$dir/vmlinuz"
mkdir -p "$root/opt" && cp -a "$2" "$root/opt/nodeward"
tar -c -C "$3" . | put images/nodeward.tar
rm -rf "$root"/usr/{src,lib/gcc,share/locale,share/man} "$root"/boot/*
mke2fs -q -t ext4 -d "$root" "$dir/disk.raw" 8G >/dev/null
rm -rf "$root"
