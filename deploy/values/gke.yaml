# GKE, with Google's driver and device plugin. No label stops that plugin, which holds the GPUs
# open, so a GPU that needs a reset gets a reboot.
agent:
  driverRoots: [/home/kubernetes/bin/nvidia]
  park: []
  commands: {reset: "", systemctl: "", dcgmi: ""}
