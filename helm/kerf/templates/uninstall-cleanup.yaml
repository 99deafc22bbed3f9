{{- /* The release's own accounts are gone by then, so the Job's is a hook too. */}}
{{- define "kerf.cleanUpMetadata" -}}
name: {{ include "kerf.fullname" . }}-clean-up
labels:
  {{- include "kerf.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- $args := list "clean-up" (print "--driver-name=" .Values.driverName) (print "--namespace=" (include "kerf.namespace" .)) }}
{{- include "kerf.hook" (dict "root" . "name" "clean-up" "account" "clean-up" "event" "post-delete" "args" $args) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
  namespace: {{ include "kerf.namespace" . | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [{{ include "kerf.fullname" . }}-plugin]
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
    resources: [namespaces]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kerf-controller, kerf-scheduler]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-clean-up}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-clean-up, namespace: {{ include "kerf.namespace" . | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
  namespace: {{ include "kerf.namespace" . | quote }}
rules:
  # The stand-ins of node pools.
  - apiGroups: [""]
    resources: [pods]
    verbs: [deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kerf.cleanUpMetadata" . | nindent 2 }}
  namespace: {{ include "kerf.namespace" . | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kerf.fullname" . }}-clean-up}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-clean-up, namespace: {{ include "kerf.namespace" . | quote }}}
