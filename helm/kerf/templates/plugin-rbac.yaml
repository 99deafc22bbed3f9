apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kerf.fullname" . }}-plugin
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-plugin
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/driver]
    resourceNames: [{{ .Values.driverName | quote }}]
    verbs: ["associated-node:update"]
  # To have the kubelet start a waiting pod at once. A policy confines the patch to one annotation.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # About its node, and about a pod that exceeds its GPU memory. A policy confines them to those.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Its node's labels announce a driver upgrade.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [kerf.dev]
    resources: [gpunodes]
    verbs: [get, list, watch, create]
  - apiGroups: [kerf.dev]
    resources: [gpunodes/status]
    verbs: [update]
  - apiGroups: [kerf.dev]
    resources: [gpupolicies]
    verbs: [list]
  # To check who asks for /metrics and /usage.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-plugin
  labels:
    # kerf finds the chart by this binding.
    {{- include "kerf.selector" "plugin" | nindent 4 }}
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-plugin}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-plugin, namespace: {{ include "kerf.namespace" . | quote }}}
