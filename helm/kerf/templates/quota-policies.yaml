{{- /* The webhook gpu-quota is asked only in namespaces that the controller has labelled. This covers the time until it has. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-quota-counted
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  # The API server takes a while to learn of a new CRD, and no allocation should wait for that.
  failurePolicy: Ignore
  paramKind: {apiVersion: kerf.dev/v1alpha1, kind: GPUQuota}
  matchConstraints:
    matchPolicy: Equivalent
    {{- /* Without a controller there is no webhook, whatever labels an earlier one has left. */}}
    {{- if .Values.controller.enabled }}
    namespaceSelector:
      matchExpressions:
        - {key: kerf.dev/has-gpu-quota, operator: NotIn, values: ["true"]}
    {{- end }}
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims/status]
        operations: [UPDATE]
  matchConditions:
    - name: allocates-gpus
      expression: {{ include "kerf.allocatesGPUs" . | quote }}
  variables:
    - name: labels
      expression: dyn(namespaceObject).metadata.?labels.orValue({})
    - name: selector
      expression: dyn(params).spec.namespaceSelector
  validations:
    - expression: >-
        !(variables.selector.?matchLabels.orValue({}).all(key, key in variables.labels && variables.labels[key] == variables.selector.matchLabels[key]) &&
        variables.selector.?matchExpressions.orValue([]).all(e,
        (e.key in variables.labels && (e.operator.endsWith("Exist") || e.operator == "Exists" || variables.labels[e.key] in e.values)) == (e.operator in ["In", "Exists"])))
      messageExpression: '"GPUQuota " + params.metadata.name + " selects this namespace, and kerf-controller has not counted it yet; if that lasts, get the controller running"'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-quota-counted
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-quota-counted
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
