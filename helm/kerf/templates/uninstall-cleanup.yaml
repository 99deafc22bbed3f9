{{- /* The release's own accounts are gone by then, so the Job's is a hook too. */}}
{{- define "kerf.cleanUpMetadata" -}}
name: kerf-clean-up
labels:
  {{- include "kerf.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- $args := list "clean-up" (print "--driver-name=" .Values.driverName) (print "--namespace=" .Release.Namespace) }}
{{- include "kerf.hook" (dict "root" . "name" "kerf-clean-up" "account" "kerf-clean-up" "event" "post-delete" "args" $args) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [kerf-plugin]
    verbs: [get]
  - apiGroups: [kerf.dev]
    resources: [gpunodes, gpuconsolidations]
    verbs: [deletecollection]
  - apiGroups: [kerf.dev]
    resources: [gpupolicies, gpuquotas]
    verbs: [list]
  - apiGroups: [kerf.dev]
    resources: [gpupolicies/status, gpuquotas/status]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [deletecollection]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kerf-controller, kerf-scheduler]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-clean-up}
subjects:
  - {kind: ServiceAccount, name: kerf-clean-up, namespace: {{ .Release.Namespace }}}
