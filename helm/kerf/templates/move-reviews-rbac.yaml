{{- if ne (include "kerf.consolidationMode" .) "off" }}
# This role owns the GPUMoveReview, so the garbage collector removes it when the role goes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-move-reviews
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [gpumovereviews]
    verbs: [get, create, update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "kerf.fullname" . }}-move-reviews]
    verbs: [get]
  # To see whether a scheduler is there to answer.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kerf-scheduler]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-move-reviews
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-move-reviews}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
{{- if (.Values.scheduler).enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-move-answers
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [gpumovereviews]
    verbs: [list, watch]
  - apiGroups: [kerf.dev]
    resources: [gpumovereviews/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-move-answers
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-move-answers}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-scheduler, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
