# EKS with Amazon Linux 2023. Before Kubernetes 1.35 only Karpenter labels its GPU nodes, so give
# other node groups nvidia.com/gpu.present=true. For the device plugin, see host-driver.yaml.
agent:
  driverRoots: [/]
  park: [nvidia.com/gpu.deploy.device-plugin]
