{{- if (.Values.mps).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-plugin-mps
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  # For a claim under MPS: the group of its namespace, and the size of its pods' /dev/shm.
  - apiGroups: [""]
    resources: [namespaces, pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-plugin-mps
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-plugin-mps}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-plugin, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
