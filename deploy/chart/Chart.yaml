apiVersion: v2
name: nodeward
description: Finds GPU faults, and repairs nodes without stranding their workloads.
version: 0.1.0
appVersion: 0.1.0
# The admission policy reads the node's name from the agent's token.
kubeVersion: ">=1.32.0-0"
