# NVIDIA's GPU Operator, with its driver in a container or on the host. The defaults are for it.
# Its DCGM is in a pod, so give the controller ../examples/test-job.yaml to test repaired nodes.
agent:
  driverRoots: [/run/nvidia/driver, /]
