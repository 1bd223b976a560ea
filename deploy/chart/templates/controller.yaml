apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodeward-controller
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "nodeward.selector" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nodeward.selector" "controller" | nindent 8 }}
      annotations:
        nodeward.io/config: {{ print .Values.config .Values.controller.schedulerConfig .Values.controller.testJob | sha256sum }}
    spec:
      serviceAccountName: nodeward-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {{ toJson .Values.controller.nodeSelector }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "nodeward.selector" "controller" | nindent 20 }}
      containers:
        - name: controller
          image: {{ include "nodeward.image" . | quote }}
          args:
            - controller
            - --listen=0.0.0.0:9411
            - --lease-namespace={{ .Release.Namespace }}
            - --enable={{ join "," .Values.enable }}
            {{- if .Values.controller.schedulerConfig }}
            - --scheduler-config=/etc/nodeward/scheduler.yaml
            {{- end }}
            {{- if .Values.controller.testJob }}
            - --test-job=/etc/nodeward/test-job.yaml
            {{- end }}
            {{- range .Values.controller.args }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.controller.envSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- with .Values.controller.webhookSecret }}
          env:
            - name: NODEWARD_WEBHOOK
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9411}
          {{- include "nodeward.probes" . | nindent 10 }}
          resources: {{ toJson .Values.controller.resources }}
          {{- include "nodeward.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nodeward, readOnly: true}
            - {name: tmp, mountPath: /tmp}  # for what --power-cycle-command prints
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        - {name: config, configMap: {name: nodeward}}
