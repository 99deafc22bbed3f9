{{- define "kerf.guardMetadata" -}}
name: kerf-uninstall-guard
labels:
  {{- include "kerf.labels" . | nindent 2 }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      {{- include "kerf.podMetadata" (dict "root" . "component" "uninstall-guard") | nindent 6 }}
    spec:
      serviceAccountName: kerf-uninstall-guard
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      # A cluster may have no other nodes than GPU nodes.
      tolerations:
        {{- concat (.Values.plugin.tolerations | default list) (.Values.controller.tolerations | default list) | toYaml | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: guard
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-controller, check-unused, --driver-name={{ .Values.driverName }}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-uninstall-guard}
subjects:
  - {kind: ServiceAccount, name: kerf-uninstall-guard, namespace: {{ .Release.Namespace }}}
