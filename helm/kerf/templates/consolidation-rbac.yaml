{{- $mode := include "kerf.consolidationMode" . }}
{{- if ne $mode "off" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kerf-consolidation
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [get, list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods, persistentvolumes]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kerf-consolidation
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-consolidation}
subjects:
  - {kind: ServiceAccount, name: kerf-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- if eq $mode "act" }}
---
# This role owns every fence, so the garbage collector lifts them when it goes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kerf-fences
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [kerf-fences]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kerf-fences
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-fences}
subjects:
  - {kind: ServiceAccount, name: kerf-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
