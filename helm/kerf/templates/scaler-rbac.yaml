{{- if include "kerf.scalerEnabled" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-scaler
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
  name: {{ include "kerf.fullname" . }}-scaler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-scaler}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
