{{/*
The data of the webhook's Secret: what the cluster has, or else a new certificate.
The root remembers it, so that all templates of one rendering agree.
*/}}
{{- define "kerf.webhookCertificate" -}}
{{- if not .webhookCertificate }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace "kerf-webhook").data }}
  {{- if not $data }}
    {{- $name := printf "kerf-webhook.%s.svc" .Release.Namespace }}
    {{- $ca := genCA "kerf-webhook-ca" 3650 }}
    {{- $leaf := genSignedCert "kerf-webhook" nil (list $name) 3650 $ca }}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
  {{- end }}
  {{- $_ := set . "webhookCertificate" $data }}
{{- end }}
{{- toYaml .webhookCertificate }}
{{- end }}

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

{{- define "kerf.webhookClient" -}}
clientConfig:
  caBundle: {{ index (include "kerf.webhookCertificate" .root | fromYaml) "ca.crt" }}
  service: {name: kerf-webhook, namespace: {{ .root.Release.Namespace }}, path: {{ .path }}}
{{- end }}

{{- /* CEL for an update of a claim's status. */}}
{{- define "kerf.allocatesGPUs" -}}
!oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == {{ quote .Values.driverName }} && !r.?adminAccess.orValue(false))
{{- end }}
