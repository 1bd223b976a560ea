# A driver from the host's packages (Debian, Ubuntu, Red Hat), and NVIDIA's device plugin alone.
# Label the GPU nodes nvidia.com/gpu.present=true. The plugin holds the GPUs open, so add
# nvidia.com/gpu.deploy.device-plugin=true to them and to its nodeSelector: a reset then stops it.
agent:
  driverRoots: [/]
  park: [nvidia.com/gpu.deploy.device-plugin]
