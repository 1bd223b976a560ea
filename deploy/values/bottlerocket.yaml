# Bottlerocket. Only the SELinux type super_t may call its API or systemd. Whether containerd gives
# a privileged container that type is not known, so try a reboot on one node first.
agent:
  driverRoots: [/]
  park: []
  securityContext:
    seLinuxOptions: {user: system_u, role: system_r, type: super_t, level: s0}
  commands:
    stop: nsenter --target 1 --mount --pid -- systemctl stop nvidia-k8s-device-plugin
    plugin: nsenter --target 1 --mount --pid -- systemctl restart nvidia-k8s-device-plugin
    reboot: nsenter --target 1 --mount -- apiclient reboot
    dcgmi: ""
