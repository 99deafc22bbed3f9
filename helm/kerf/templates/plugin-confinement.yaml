# RBAC cannot tell one node's plugin from another's. The node in its token can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kerf-plugin-own-slices
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceslices]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-plugin
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:kerf-plugin"
  variables:
    - name: node
      expression: request.userInfo.extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: spec
      # The node, pool and driver of a slice cannot change.
      expression: '(request.operation == "DELETE" ? oldObject : object).spec'
  validations:
    - expression: variables.node != "" && variables.spec.?nodeName.orValue("") == variables.node && variables.spec.pool.name == variables.node
      messageExpression: '"the plugin on node \"" + variables.node + "\" may write only the slices of its own node and pool"'
      reason: Forbidden
    - expression: variables.spec.driver == {{ .Values.driverName | quote }}
      message: the plugin may write only the slices of the driver {{ .Values.driverName }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kerf-plugin-own-slices
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: kerf-plugin-own-slices
  validationActions: [Deny]
