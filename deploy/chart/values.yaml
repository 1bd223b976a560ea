image:
  # Build it from the Dockerfile, best with --target slim, and push it where your nodes can pull it.
  repository: ""
  tag: ""  # default: the chart's appVersion
  pullSecrets: []

# What the controller may do: [], [cordon], [cordon, drain] or [cordon, drain, repair].
# Its permissions follow this list.
enable: []

# The site's configuration file, for both programs. See `nodeward config --help`.
config: |
  version = 1

controller:
  replicas: 2
  args: []  # more flags, such as --allow=gang
  webhookSecret: ""  # a Secret whose key `url` is the webhook's
  envSecret: ""  # a Secret whose keys become variables, such as a password for --power-cycle-command
  schedulerConfig: ""  # your KubeSchedulerConfiguration, if it changes the scoring
  # A Job that tests each node before it returns, such as ../examples/test-job.yaml with
  # --set-file. The controller may then make Jobs in its namespace, which must not be the chart's.
  testJob: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

agent:
  # Your own keys narrow this down. The key below stands for any of gpuLabels; null removes it.
  nodeSelector:
    nvidia.com/gpu.present: "true"
  gpuLabels:
    - nvidia.com/gpu.present
    - cloud.google.com/gke-accelerator
    - karpenter.k8s.aws/instance-gpu-name
    - eks.amazonaws.com/instance-gpu-name
    - k8s.amazonaws.com/accelerator
    - kubernetes.azure.com/accelerator
    - feature.node.kubernetes.io/amd-gpu
    - amd.com/gpu.device-id
  args: []
  # Run in the agent's container, which can enter the host with nsenter. Empty means none.
  commands:
    stop: ""
    # {nvidia-smi} is the one in whichever of driverRoots has the driver.
    reset: "{nvidia-smi} --gpu-reset --id={gpus}"
    restore: ""
    plugin: ""
    reboot: nsenter --target 1 --mount --pid -- systemctl reboot
    check: ""
    # Tests a repaired node, if the host has DCGM.
    dcgmi: nsenter --target 1 --mount --net -- dcgmi
    # For AMD's GPUs: nsenter --target 1 --mount -- amd-smi reset --gpureset --gpu all
    amd-reset: ""
    health: ""
    # Before a reset or reboot, for `nodeward evidence`. With the usual stateDir, for example:
    # nsenter --target 1 --mount -- nvidia-bug-report.sh --output-file {folder}/nvidia-bug-report.log
    capture: ""
    # For a driver on the host: a reset stops and starts its DCGM, IMEX and Fabric Manager.
    systemctl: nsenter --target 1 --mount --pid -- systemctl
  # What `nodeward repairs start --task NAME` runs, such as {driver: nsenter ... -- /opt/upgrade-driver}.
  tasks: {}
  # The GPU Operator's pods hold the GPUs. Turning these labels off for a reset stops them,
  # and turning them on again restarts the device plugin and applies the MIG layout.
  park:
    - nvidia.com/gpu.deploy.device-plugin
    - nvidia.com/gpu.deploy.gpu-feature-discovery
    - nvidia.com/gpu.deploy.dcgm
    - nvidia.com/gpu.deploy.dcgm-exporter
    - nvidia.com/gpu.deploy.nvsm
    - nvidia.com/gpu.deploy.mig-manager
    - nvidia.com/gpu.deploy.client
    - nvidia.com/gpu.deploy.dcgm-dra
    - nvidia.com/gpu.deploy.dcgm-exporter-dra
    - nvidia.com/gpu.deploy.dra-driver
    - nvidia.com/gpu.deploy.dra-validator
  driverRoots: [/run/nvidia/driver, /, /home/kubernetes/bin/nvidia]
  stateDir: /var/lib/nodeward
  kubeletDir: /var/lib/kubelet
  resources:
    requests: {cpu: 10m, memory: 96Mi}
  # Added to its pod, for what a command needs.
  env: []
  volumes: []
  volumeMounts: []
  securityContext: {}

monitoring:
  # These two need the Prometheus Operator. Without it, load files/alerts.yaml yourself.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's sidecar. Without one, import files/dashboard.json.
  dashboard: false
  labels: {}
