- id: nodeward-audit
  name: nodeward audit
  description: Find the Kubernetes requests and limits that will hurt.
  entry: nodeward audit
  language: python
  types: [yaml]
  files: (^|/)(k8s|kubernetes|manifests|deploy)/
  exclude: (^|/)(templates/|Chart\.ya?ml$|values[^/]*\.ya?ml$|kustomization\.ya?ml$)
  require_serial: true # budgets, quotas and workloads must be read together
