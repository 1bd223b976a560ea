# Talos, with NVIDIA's extensions and the GPU Operator. A pod can reboot it only through the Talos
# API: add talosctl to the image, and make a talos.dev ServiceAccount `nodeward-talos` with the role
# os:operator.
agent:
  driverRoots: [/]
  env:
    - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
  volumes:
    - {name: talos, secret: {secretName: nodeward-talos}}
  volumeMounts:
    - {name: talos, mountPath: /var/run/secrets/talos.dev, readOnly: true}
  commands:
    reboot: talosctl --nodes $(NODE_IP) reboot --wait=false
    systemctl: ""
    dcgmi: ""
