{{/*
One webhook. Takes the root, a group, version and resource, a failurePolicy, and
in relevant the CEL that says whether an object needs checking. A name and
operations are optional.
*/}}
{{- define "kerf.webhook" -}}
- name: {{ .name | default .resource }}.admission.kerf.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .failurePolicy }}
  timeoutSeconds: {{ eq .failurePolicy "Ignore" | ternary 2 10 }}
  # Other versions are converted to this one, for the conditions too.
  matchPolicy: Equivalent
  rules:
    - apiGroups: [{{ quote .group }}]
      apiVersions: [{{ .version }}]
      resources: [{{ .resource }}]
      operations: [{{ .operations | default "CREATE, UPDATE" }}]
  matchConditions:
    # Finalizers must come off even an object that would now be refused.
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
    {{- with .relevant }}
    - name: concerns-kerf
      expression: {{ quote . }}
    {{- end }}
  {{- include "kerf.webhookClient" (dict "root" .root "path" (print "/validate/" .resource)) | nindent 2 }}
{{- end }}

{{/* The controller sets the caBundle. Even an empty one here would have each apply wipe it. */}}
{{- define "kerf.webhookClient" -}}
clientConfig:
  service: {name: {{ include "kerf.fullname" .root }}-webhook, namespace: {{ include "kerf.namespace" .root | quote }}, path: {{ .path }}}
{{- end }}

{{- /* CEL for an update of a claim's status. */}}
{{- define "kerf.allocatesGPUs" -}}
!oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == {{ quote .Values.driverName }} && !r.?adminAccess.orValue(false))
{{- end }}
