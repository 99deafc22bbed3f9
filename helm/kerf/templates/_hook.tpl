{{/* A Job that runs kerf-controller when Helm removes something. Takes the root, a name, an event, args and perhaps an account. */}}
{{- define "kerf.hook" }}
{{- $hook := . }}
{{- with .root }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "kerf.fullname" . }}-{{ $hook.name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
  namespace: {{ include "kerf.namespace" . | quote }}
  annotations:
    helm.sh/hook: {{ $hook.event }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      {{- include "kerf.podMetadata" (dict "root" . "component" "uninstall-guard") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "kerf.fullname" . }}-{{ $hook.account | default "uninstall-guard" }}
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      # A cluster may have no other nodes than GPU nodes.
      tolerations:
        {{- concat (.Values.plugin.tolerations | default list) (.Values.controller.tolerations | default list) | toYaml | nindent 8 }}
      {{- with include "kerf.imagePullSecrets" . }}{{ . | nindent 6 }}{{ end }}
      securityContext:
        {{- include "kerf.unprivileged" . | nindent 8 }}
      containers:
        - name: guard
          {{- include "kerf.image" . | nindent 10 }}
          command: {{ prepend $hook.args "kerf-controller" | toJson }}
          {{- with .Values.fullnameOverride }}
          args: [--fullname={{ . }}]
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
{{- end }}
