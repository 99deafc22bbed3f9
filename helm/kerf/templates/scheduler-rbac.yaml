{{- if (.Values.scheduler).enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
---
# Not system:kube-scheduler, which may take the lease of the cluster's own scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Deleting is for preemption.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch, update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [get, list, watch]
  # To give the replacement of a moved pod its planned place, and a team its guarantee.
  - apiGroups: [kerf.dev]
    resources: [gpuconsolidations, gpuquotas]
    verbs: [list, watch]
  # A pod with an extended resource gets a claim that the scheduler makes, and the pod owns.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch, update]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch]
  {{- if (.Values.scheduler.featureGates).GenericWorkload }}
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups/status, podgroups/status]
    verbs: [patch, update]
  {{- end }}
  # To check who asks for /metrics.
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
  name: {{ include "kerf.fullname" . }}-scheduler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-scheduler}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-scheduler, namespace: {{ include "kerf.namespace" . | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler-lease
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
    resourceNames: [kerf-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler-lease
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "kerf.fullname" . }}-scheduler-lease}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-scheduler, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
