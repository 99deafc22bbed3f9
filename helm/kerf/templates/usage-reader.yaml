# The API server has no such subresource. Each plugin asks it whether a caller has this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-usage-reader
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [gpunodes/usage]
    verbs: [get]
---
# The PodMonitor and kerf call as this account. Its tokens reach every node, so it must have no other right.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kerf.fullname" . }}-usage-reader
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-usage-reader
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-usage-reader}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-usage-reader, namespace: {{ include "kerf.namespace" . | quote }}}
  {{- if include "kerf.readsUsage" . }}
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
  {{- end }}
---
# For administrators to bind to those who run kerf top, status and report.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "kerf.fullname" . }}-top
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ include "kerf.fullname" . }}-usage-reader]
    verbs: [create]
