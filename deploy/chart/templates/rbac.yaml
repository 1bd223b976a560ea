{{- range $part := list "agent" "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeward-{{ $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeward-{{ $part }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeward-{{ $part }}}
subjects:
  - {kind: ServiceAccount, name: nodeward-{{ $part }}, namespace: {{ $.Release.Namespace }}}
---
{{- end }}
# RBAC cannot keep an agent to its own node. The admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-agent
rules:
  - {apiGroups: [nodeward.io], resources: [nodehealths], verbs: [list, watch, create]}
  - {apiGroups: [nodeward.io], resources: [nodehealths/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # Which card a claimed device is on, and whether the claim only watches it.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-controller
rules:
  # What the scheduler reads.
  - apiGroups: [""]
    resources:
      [nodes, pods, namespaces, services, limitranges, resourcequotas, replicationcontrollers,
       persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  # Its own state.
  - {apiGroups: [nodeward.io], resources: [nodehealths], verbs: [list, watch, patch]}
  - {apiGroups: [nodeward.io], resources: [noderepairs], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [nodeward.io], resources: [repairfleets], verbs: [list, watch, create]}
  - {apiGroups: [nodeward.io], resources: [nodemaintenances], verbs: [list, watch]}
  - apiGroups: [nodeward.io]
    resources: [noderepairs/status, repairfleets/status, nodemaintenances/status]
    verbs: [patch]
  # To turn a silent agent's condition to Unknown.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- if has "cordon" .Values.enable }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if has "drain" .Values.enable }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # For checkpoint notice. The admission policy confines the patch to one annotation.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
---
# For the people who use `nodeward repairs`. Bind it yourself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-operator
rules:
  - {apiGroups: [nodeward.io], resources: [nodehealths], verbs: [get, list, watch]}
  - {apiGroups: [nodeward.io], resources: [noderepairs], verbs: [get, list, watch, patch]}
  - {apiGroups: [nodeward.io], resources: [repairfleets], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [nodeward.io], resources: [nodemaintenances], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-lease
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodeward], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeward-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeward-lease}
subjects:
  - {kind: ServiceAccount, name: nodeward-controller, namespace: {{ .Release.Namespace }}}
---
# Events about nodes live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-events
  namespace: default
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeward-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeward-events}
subjects:
  - {kind: ServiceAccount, name: nodeward-agent, namespace: {{ .Release.Namespace }}}
  - {kind: ServiceAccount, name: nodeward-controller, namespace: {{ .Release.Namespace }}}
{{- if and .Values.controller.testJob (has "repair" .Values.enable) }}
{{- $namespace := dig "metadata" "namespace" "" (fromYaml .Values.controller.testJob) }}
{{- if or (not $namespace) (eq $namespace .Release.Namespace) }}
{{- fail "controller.testJob needs a metadata.namespace of its own: in the chart's, a Job could act as the agent" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-test-job
  namespace: {{ quote $namespace }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeward-test-job
  namespace: {{ quote $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeward-test-job}
subjects:
  - {kind: ServiceAccount, name: nodeward-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
