{{- define "kerf.guardMetadata" -}}
name: {{ include "kerf.fullname" . }}-uninstall-guard
labels:
  {{- include "kerf.labels" . | nindent 2 }}
{{- end }}

{{- $args := list "check-unused" (print "--driver-name=" .Values.driverName) }}
{{- if (.Values.scheduler).enabled }}
{{- $args = list "unroute" "--if-unused" (print "--driver-name=" .Values.driverName) }}
{{- end }}
{{- include "kerf.hook" (dict "root" . "name" "uninstall-guard" "event" "pre-delete" "args" $args) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
  namespace: {{ include "kerf.namespace" . | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list]
  {{- if (.Values.scheduler).enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicybindings]
    resourceNames: [{{ include "kerf.fullname" . }}-scheduler]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-uninstall-guard}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-uninstall-guard, namespace: {{ include "kerf.namespace" . | quote }}}
---
# Helm marks a release as uninstalling before the guard has run, leaves it so when the guard refuses, and
# upgrades no such release. It goes on without the mark if it cannot write it (pkg/action/uninstall.go).
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    objectSelector:
      matchLabels: {owner: helm, name: {{ .Release.Name | quote }}, status: uninstalling}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets, configmaps]
        operations: [UPDATE]
  validations:
    - expression: object.metadata.?labels.?status.orValue("") != "uninstalling"
      message: this is expected, and stops nothing. Kerf keeps its release upgradable in case the uninstall is refused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "kerf.guardMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-uninstall-guard
  validationActions: [Deny]
