{{- if .Values.controller.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kerf.fullname" . }}-controller
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-controller
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [gpunodes]
    verbs: [get, list, watch, patch]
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
  # To request nodes, and to make room, for whole gangs.
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get]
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
  name: {{ include "kerf.fullname" . }}-controller
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-controller}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "kerf.fullname" . }}-controller-lease
  namespace: {{ include "kerf.namespace" . | quote }}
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
  name: {{ include "kerf.fullname" . }}-controller-lease
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kerf.fullname" . }}-controller-lease}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
{{- if include "kerf.readsUsage" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "kerf.fullname" . }}-controller-plugins
  namespace: {{ include "kerf.namespace" . | quote }}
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
  name: {{ include "kerf.fullname" . }}-controller-plugins
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kerf.fullname" . }}-controller-plugins}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
{{- end }}
