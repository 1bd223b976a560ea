# AKS with its managed GPU nodes, where the device plugin and DCGM are the host's services.
agent:
  driverRoots: [/]
  park: []
  commands:
    stop: nsenter --target 1 --mount --pid -- systemctl stop nvidia-device-plugin
    plugin: nsenter --target 1 --mount --pid -- systemctl restart nvidia-device-plugin
