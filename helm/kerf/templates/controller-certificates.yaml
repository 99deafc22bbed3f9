{{- /* A Secret that the controller fills, and its right to that one. It cannot create Secrets, since one of them could be any account's token. */}}
{{- define "kerf.certificateSecret" }}
{{- $name := printf "%s-%s-tls" (include "kerf.fullname" .root) .name }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" .root }}-controller, namespace: {{ include "kerf.namespace" .root | quote }}}
{{- end }}

{{- if .Values.controller.enabled }}
{{- $namespace := include "kerf.namespace" . }}
{{- include "kerf.certificateSecret" (dict "root" . "name" "webhook" "namespace" $namespace) }}
{{- if include "kerf.scalerEnabled" . }}
{{- include "kerf.certificateSecret" (dict "root" . "name" "scaler" "namespace" $namespace) }}
{{- include "kerf.certificateSecret" (dict "root" . "name" "scaler-client" "namespace" (include "kerf.kedaNamespace" .)) }}
{{- end }}
---
# With a free hand, the controller could have its webhook read and change any object.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-controller-ca-bundle
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:{{ include "kerf.fullname" . }}-controller"
  variables:
    - name: before
      expression: dyn(oldObject).webhooks
    - name: after
      expression: dyn(object).webhooks
  validations:
    - expression: >-
        {{- range list "labels" "annotations" "finalizers" "ownerReferences" }}
        dyn(object).metadata.?{{ . }} == dyn(oldObject).metadata.?{{ . }} &&
        {{- end }}
        size(variables.after) == size(variables.before) && dyn(variables.after).all(i, webhook,
        {{- range list "rules" "failurePolicy" "matchPolicy" "namespaceSelector" "objectSelector" "sideEffects" "timeoutSeconds" "admissionReviewVersions" "matchConditions" "reinvocationPolicy" "clientConfig.?service" "clientConfig.?url" }}
        webhook.?{{ . }} == variables.before[i].?{{ . }} &&
        {{- end }}
        webhook.name == variables.before[i].name)
      message: the controller may change only the caBundle of a webhook
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-controller-ca-bundle
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-controller-ca-bundle
  validationActions: [Deny]
{{- end }}
