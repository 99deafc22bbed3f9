apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-plugin-lifecycle
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  # For the labels kerf.dev/in-use and nvidia.com/gpu.clique. An admission policy refuses any other change.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # Its own, when it leaves a node for good.
  - apiGroups: [kerf.dev]
    resources: [gpunodes]
    verbs: [delete]
  # To tell that from a restart, and a controller that is gone from one that is down.
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    resourceNames: [{{ include "kerf.fullname" . }}-plugin, {{ include "kerf.fullname" . }}-controller]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-plugin-lifecycle
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-plugin-lifecycle}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-plugin, namespace: {{ include "kerf.namespace" . | quote }}}
