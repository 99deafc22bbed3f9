{{- if (.Values.mps).enabled }}
{{- $simulatorRoot := include "kerf.simulatorRoot" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "kerf.fullname" . }}-mps
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kerf.selector" "mps" | nindent 6 }}
  updateStrategy:
    # Replacing the pod ends every MPS client on its node, so the controller does it, once there is none.
    type: OnDelete
  template:
    metadata:
      {{- include "kerf.podMetadata" (dict "root" . "component" "mps" "annotations" (include "kerf.outlivesDrain" . | fromYaml)) | nindent 6 }}
    spec:
      # It shares the account for the right to be privileged, and gets no token.
      serviceAccountName: {{ include "kerf.fullname" . }}-plugin
      automountServiceAccountToken: false
      # MPS knows its clients by their PIDs.
      hostPID: true
      {{- include "kerf.gpuNodes" . | nindent 6 }}
      containers:
        - name: mps
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-mps]
          args:
            - --host-root=/host
            - {{ printf "--driver-root=%s" (include "kerf.driverRoot" .) | quote }}
          env:
            # Keeps NVIDIA's runtime, where it is the default, from injecting a driver.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          {{- with .Values.mps.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # Each daemon gets its own mounts and device nodes.
            privileged: true
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            # The runtime must see each daemon's tmpfs, to mount it into clients.
            - {name: mps, mountPath: /run/kerf/mps, mountPropagation: Bidirectional}
            {{- if .Values.simulator.enabled }}
            - {name: simulator, mountPath: /host{{ $simulatorRoot }}}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /}
        - name: mps
          hostPath: {path: /run/kerf/mps, type: DirectoryOrCreate}
        {{- if .Values.simulator.enabled }}
        - name: simulator
          hostPath: {path: {{ $simulatorRoot }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
