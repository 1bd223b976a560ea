apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeward
data:
  config.toml: {{ .Values.config | quote }}
  {{- with .Values.controller.schedulerConfig }}
  scheduler.yaml: {{ . | quote }}
  {{- end }}
  {{- with .Values.controller.testJob }}
  test-job.yaml: {{ . | quote }}
  {{- end }}
