apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeward-agent
spec:
  selector:
    matchLabels: {{- include "nodeward.selector" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "nodeward.selector" "agent" | nindent 8 }}
      annotations:
        nodeward.io/config: {{ .Values.config | sha256sum }}
    spec:
      serviceAccountName: nodeward-agent
      priorityClassName: system-node-critical
      hostPID: true  # to see who holds a GPU, and to enter the host
      terminationGracePeriodSeconds: 600  # a reset that has begun is seen through
      {{- $selector := .Values.agent.nodeSelector | default dict }}
      {{- if and .Values.agent.gpuLabels (eq (get $selector "nvidia.com/gpu.present" | toString) "true") }}
      {{- $selector = omit $selector "nvidia.com/gpu.present" }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Values.agent.gpuLabels }}
              - matchExpressions:
                  - {key: {{ quote . }}, operator: Exists}
                  - {key: {{ quote . }}, operator: NotIn, values: ["false"]}
              {{- end }}
      {{- end }}
      nodeSelector: {{ toJson $selector }}
      tolerations:
        - operator: Exists
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      containers:
        - name: agent
          image: {{ include "nodeward.image" . | quote }}
          args:
            - agent
            - --listen=0.0.0.0:9410
            - --sysfs=/host/sys  # the pod's own lacks the host's network interfaces
            - --pod-resources=/host{{ .Values.agent.kubeletDir }}/pod-resources/kubelet.sock
            {{- if not (has "repair" .Values.enable) }}
            - --no-repair
            {{- end }}
            {{- /* With --reuse-values, the first release's defaults come along, and no later ones. */}}
            {{- $commands := deepCopy .Values.agent.commands }}
            {{- if eq (toString $commands.reset) "nsenter --target 1 --mount -- nvidia-smi --gpu-reset --id={gpus}" }}
            {{- $_ := set $commands "reset" "{nvidia-smi} --gpu-reset --id={gpus}" }}
            {{- end }}
            {{- range $name, $command := $commands }}
            {{- if or $command (eq $name "dcgmi") }}
            - {{ printf "--%s-command=%s" $name $command | quote }}
            {{- end }}
            {{- end }}
            {{- range $name, $command := .Values.agent.tasks }}
            - {{ printf "--task=%s=%s" $name $command | quote }}
            {{- end }}
            {{- range .Values.agent.park }}
            - {{ printf "--park=%s" . | quote }}
            {{- end }}
            {{- range .Values.agent.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODEWARD_DRIVER_ROOTS
              value: {{ printf "/host%s" (join ":/host" .Values.agent.driverRoots) | quote }}
            - {name: NODEWARD_HOST_ROOT, value: /host}
            {{- range .Values.agent.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9410}
          {{- include "nodeward.probes" . | nindent 10 }}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            privileged: true  # for /dev/kmsg and the GPUs' devices
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- with .Values.agent.securityContext }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/nodeward, readOnly: true}
            - {name: state, mountPath: /var/lib/nodeward}
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: dev, mountPath: /dev}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.agent.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
          terminationMessagePath: /tmp/termination-log
      volumes:
        - {name: config, configMap: {name: nodeward}}
        - {name: state, hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}}
        - {name: host, hostPath: {path: /}}
        - {name: dev, hostPath: {path: /dev}}
        - {name: tmp, emptyDir: {medium: Memory}}
        {{- range .Values.agent.volumes }}
        - {{ toJson . }}
        {{- end }}
