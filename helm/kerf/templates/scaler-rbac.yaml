{{- if include "kerf.scalerEnabled" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kerf-scaler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # To follow a pod's owners up to the target.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, deployments]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kerf-scaler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-scaler}
subjects:
  - {kind: ServiceAccount, name: kerf-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
