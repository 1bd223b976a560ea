# What `nodeward doctor` reads. Bind it to those who may ask.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-doctor
rules:
  - {apiGroups: [nodeward.io], resources: [nodehealths, noderepairs, repairfleets, nodemaintenances], verbs: [list]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeward-doctor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeward-doctor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeward-doctor}
subjects:
  - {kind: ServiceAccount, name: nodeward-doctor, namespace: {{ .Release.Namespace }}}
---
# `helm test nodeward --logs` runs it.
apiVersion: v1
kind: Pod
metadata:
  name: nodeward-doctor
  annotations: {helm.sh/hook: test}
spec:
  serviceAccountName: nodeward-doctor
  restartPolicy: Never
  nodeSelector: {{ toJson .Values.controller.nodeSelector }}
  tolerations: {{ toJson .Values.controller.tolerations }}
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  containers:
    - name: doctor
      image: {{ include "nodeward.image" . | quote }}
      args: [doctor]
      resources:
        requests: {cpu: 10m, memory: 128Mi}
      {{- include "nodeward.unprivileged" . | nindent 6 }}
      volumeMounts:
        - {name: config, mountPath: /etc/nodeward, readOnly: true}
  volumes:
    - {name: config, configMap: {name: nodeward}}
