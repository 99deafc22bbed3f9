{{- if .Values.controller.enabled }}
{{- /* RBAC cannot name a label or a field. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-controller-writes
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [UPDATE]
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [deviceclasses, resourceclaims/status, resourceclaimtemplates]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ include "kerf.namespace" . }}:{{ include "kerf.fullname" . }}-controller"
  variables:
    - name: before
      expression: dyn(oldObject).metadata
    - name: after
      expression: dyn(object).metadata
  validations:
    - expression: >-
        request.resource.resource != "namespaces" ||
        variables.before.?annotations == variables.after.?annotations && variables.before.?finalizers == variables.after.?finalizers &&
        variables.before.?ownerReferences == variables.after.?ownerReferences &&
        [variables.before, variables.after].all(side, side.labels.all(key, key == "kerf.dev/has-gpu-quota" || variables.before.labels[?key] == variables.after.labels[?key]))
      message: the controller may change only the label kerf.dev/has-gpu-quota of a namespace
      reason: Forbidden
    - expression: request.resource.resource != "deviceclasses" || dyn(object).spec == dyn(oldObject).spec
      message: the controller may not change what a class selects
      reason: Forbidden
    - expression: >-
        request.resource.resource != "resourceclaims" ||
        !dyn(object).?status.?allocation.hasValue() && size(dyn(oldObject).?status.?reservedFor.orValue([])) == 0
      message: the controller may only deallocate a claim that no pod has reserved
      reason: Forbidden
    - expression: >-
        request.resource.resource != "resourceclaimtemplates" ||
        (request.operation == "CREATE" ? variables.after : variables.before).?labels[?"kerf.dev/sized"].hasValue()
      message: the controller may write only the templates that sizes become
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-controller-writes
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-controller-writes
  validationActions: [Deny]
{{- end }}
