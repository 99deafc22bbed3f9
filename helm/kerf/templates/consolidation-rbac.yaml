{{- $mode := include "kerf.consolidationMode" . }}
{{- if ne $mode "off" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-consolidation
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
  name: {{ include "kerf.fullname" . }}-consolidation
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-consolidation}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
{{- if eq $mode "act" }}
---
# This role owns every fence, so the garbage collector lifts them when it goes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-fences
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "kerf.fullname" . }}-fences]
    verbs: [get]
  # To see that the scheduler runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kerf-scheduler]
    verbs: [get]
  # To make a replacement as its controller would.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers, persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get]
  # For dry runs only, as the policy below ensures. One of a Secret tells that it exists, and not what it holds.
  - apiGroups: [""]
    resources: [pods, configmaps, secrets]
    verbs: [create]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-controller-dry-runs
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", resource.k8s.io]
        apiVersions: ["*"]
        resources: [pods, configmaps, secrets, resourceclaims]
        operations: [CREATE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ include "kerf.namespace" . }}:{{ include "kerf.fullname" . }}-controller"
    # The policy for node pools confines those.
    - name: is-no-stand-in
      expression: request.resource.resource != "pods" || request.namespace != {{ include "kerf.namespace" . | quote }}
  validations:
    - expression: request.?dryRun.orValue(false)
      message: kerf-controller may create this only as a dry run
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-controller-dry-runs
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-controller-dry-runs
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-fences
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-fences}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
