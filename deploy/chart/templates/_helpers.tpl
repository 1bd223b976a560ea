{{/* Names are fixed, as a cluster has room for one nodeward. */}}

{{- define "nodeward.selector" -}}
app.kubernetes.io/name: nodeward
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "nodeward.image" -}}
{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "nodeward.account" -}}
system:serviceaccount:{{ .Release.Namespace }}:nodeward
{{- end }}

{{/* A blind process is restarted. The first list of a large cluster takes minutes. */}}
{{- define "nodeward.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 30
  timeoutSeconds: 10
  failureThreshold: 20
{{- end }}

{{- define "nodeward.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}
