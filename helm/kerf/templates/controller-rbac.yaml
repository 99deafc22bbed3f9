{{- if .Values.controller.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kerf-controller
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kerf-controller
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [gpunodes]
    verbs: [list, watch, patch]
  - apiGroups: [kerf.dev]
    resources: [gpupolicies]
    verbs: [list, watch]
  - apiGroups: [kerf.dev]
    resources: [gpupolicies/status]
    verbs: [update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch]
  # To free pods that their node cannot serve.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # To keep the quotas' accounts. The policy kerf-controller-writes confines the writes to namespaces and claims.
  - apiGroups: [kerf.dev]
    resources: [gpuquotas]
    verbs: [get, list, watch]
  - apiGroups: [kerf.dev]
    resources: [gpuquotas/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [update]
  # An annotation there has the stock scheduler try waiting pods again.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    resourceNames: [isolated.gpu.nvidia.com]
    verbs: [patch]
  # No size may escape one.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # For the templates that sizes become.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, create, update, delete]
  # Also when consolidation is off, to say so there.
  - apiGroups: [kerf.dev]
    resources: [gpuconsolidations]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kerf-controller
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-controller}
subjects:
  - {kind: ServiceAccount, name: kerf-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kerf-controller-lease
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a creation by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kerf-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kerf-controller-lease
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kerf-controller-lease}
subjects:
  - {kind: ServiceAccount, name: kerf-controller, namespace: {{ .Release.Namespace }}}
{{- if include "kerf.readsUsage" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kerf-controller-plugins
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  # To find each node's plugin.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kerf-controller-plugins
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kerf-controller-plugins}
subjects:
  - {kind: ServiceAccount, name: kerf-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- end }}
