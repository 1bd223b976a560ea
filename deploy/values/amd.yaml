# AMD's GPU Operator. No label stops its device plugin and exporter, which hold the GPUs open, so a
# GPU that needs a reset gets a reboot. With ROCm on the host and a way to stop them, set `stop`,
# `restore`, and `amd-reset: nsenter --target 1 --mount -- amd-smi reset --gpureset --gpu all`.
agent:
  park: []
  commands: {reset: "", systemctl: "", dcgmi: ""}
