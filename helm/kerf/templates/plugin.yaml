{{- $pluginDir := printf "%s/plugins/%s" (clean .Values.kubeletDir) .Values.driverName }}
{{- $registryDir := printf "%s/plugins_registry" (clean .Values.kubeletDir) }}
{{- $simulatorRoot := include "kerf.simulatorRoot" . }}
{{- $metrics := .Values.metrics | default dict }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "kerf.fullname" . }}-plugin
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kerf.selector" "plugin" | nindent 6 }}
  updateStrategy:
    # No surge: a node has one plugin at a time.
    rollingUpdate:
      maxUnavailable: {{ toJson .Values.plugin.maxUnavailable }}
  template:
    metadata:
      {{- include "kerf.podMetadata" (dict "root" . "component" "plugin" "annotations" (include "kerf.outlivesDrain" . | fromYaml)) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "kerf.fullname" . }}-plugin
      # NVML may list only the processes that its caller can see, by the caller's PIDs.
      hostPID: true
      {{- include "kerf.gpuNodes" . | nindent 6 }}
      {{- if .Values.simulator.enabled }}
      initContainers:
        - name: simulator
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-sim, init, --root={{ $simulatorRoot }}, --node=$(NODE_NAME), {{ printf "--gpus=%s" .Values.simulator.gpus | quote }}]
          {{- with .Values.simulator.driver }}
          args: [{{ printf "--driver=%v" . | quote }}]
          {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext:
            privileged: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: simulator, mountPath: {{ $simulatorRoot }}}
      {{- end }}
      containers:
        - name: plugin
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-plugin]
          args:
            - --driver-name={{ .Values.driverName }}
            {{- with .Values.fullnameOverride }}
            - --fullname={{ . }}
            {{- end }}
            - --host-root=/host
            - {{ printf "--driver-root=%s" (include "kerf.driverRoot" .) | quote }}
            - {{ printf "--kubelet-dir=%s" .Values.kubeletDir | quote }}
            - --mps={{ (.Values.mps).enabled | default false }}
            - --v={{ .Values.logLevel | default 0 }}
            {{- range $xid, $class := .Values.health.xids }}
            - --xids={{ $xid }}={{ $class }}
            {{- end }}
            {{- with .Values.health.quiet }}
            - --xid-quiet={{ . }}
            {{- end }}
            - --scraper=system:serviceaccount:{{ include "kerf.namespace" . }}:{{ include "kerf.fullname" . }}-usage-reader
            {{- with $metrics.sampleInterval }}
            - --sample-interval={{ . }}
            {{- end }}
            {{- if $metrics.dcgmNames }}
            - --dcgm-names
            {{- end }}
            {{- range .Values.plugin.extraArgs }}
            - {{ include "kerf.quote" . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Keeps NVIDIA's runtime, where it is the default, from injecting a driver.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- with .Values.plugin.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # NVML needs the GPUs' device nodes, and CAP_SYS_ADMIN to carve.
            privileged: true
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # A containerised driver may be mounted after this pod has started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: plugin, mountPath: {{ $pluginDir | quote }}}
            - {name: registry, mountPath: {{ $registryDir | quote }}}
            - {name: cdi, mountPath: /var/run/cdi}
            # kerf-mps mounts a tmpfs there for each daemon.
            - {name: mps, mountPath: /run/kerf/mps, mountPropagation: HostToContainer}
            {{- if .Values.simulator.enabled }}
            - {name: simulator, mountPath: /host{{ $simulatorRoot }}}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /}
        - name: plugin
          hostPath: {path: {{ $pluginDir | quote }}, type: DirectoryOrCreate}
        - name: registry
          hostPath: {path: {{ $registryDir | quote }}, type: Directory}
        - name: cdi
          hostPath: {path: {{ .Values.cdiDir | quote }}, type: DirectoryOrCreate}
        - name: mps
          hostPath: {path: /run/kerf/mps, type: DirectoryOrCreate}
        {{- if .Values.simulator.enabled }}
        - name: simulator
          hostPath: {path: {{ $simulatorRoot }}, type: DirectoryOrCreate}
        {{- end }}
