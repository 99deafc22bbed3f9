{{- $name := printf "%s-closed-claims" (include "kerf.fullname" .) }}
{{- /* A named claim keeps a drained or failed GPU until it has no pod, so replacements must wait for that. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims/status]
        operations: [UPDATE]
  matchConditions:
    - name: is-closed
      expression: oldObject.metadata.?annotations[?"kerf.dev/closed"].hasValue()
  variables:
    - name: before
      expression: oldObject.?status.?reservedFor.orValue([]).map(r, dyn(r).uid)
    - name: leaving
      expression: oldObject.metadata.annotations["kerf.dev/closed"].split(" ", 300)
  validations:
    - expression: >-
        object.?status.?reservedFor.orValue([]).all(r, dyn(r).uid in variables.before) ||
        !variables.before.exists(uid, uid in variables.leaving)
      message: the claim is leaving a drained or failed GPU, and takes new pods once its present ones have gone
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- if .Values.controller.enabled }}
{{- $controller := printf "%s-controller" (include "kerf.fullname" .) }}
{{- $name = printf "%s-closes-claims" $controller }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  # The policy below confines this to one annotation.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $controller }}, namespace: {{ include "kerf.namespace" . | quote }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims]
        operations: [UPDATE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ include "kerf.namespace" . }}:{{ $controller }}"
  variables:
    - name: before
      expression: dyn(oldObject).metadata
    - name: after
      expression: dyn(object).metadata
  validations:
    - expression: >-
        variables.before.?labels == variables.after.?labels && variables.before.?finalizers == variables.after.?finalizers &&
        variables.before.?ownerReferences == variables.after.?ownerReferences &&
        [variables.before, variables.after].all(side, side.?annotations.orValue({}).all(key,
          key == "kerf.dev/closed" || variables.before.?annotations[?key] == variables.after.?annotations[?key]))
      message: the controller may change only the annotation kerf.dev/closed of a claim
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
