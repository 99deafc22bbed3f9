{{/*
What the names of the chart's objects begin with. Names that tenants write do not follow it: the classes',
the scheduler's and the ClusterTriggerAuthentication's. Nor do the Leases, so that a renaming makes no second leader.
*/}}
{{- define "kerf.fullname" }}{{ .Values.fullnameOverride | default "kerf" }}{{ end }}

{{/* Quote it: YAML reads a namespace such as 2026 as a number. */}}
{{- define "kerf.namespace" }}{{ .Values.namespaceOverride | default .Release.Namespace }}{{ end }}

{{/* Selectors are fixed: changing one breaks helm upgrade. */}}
{{- define "kerf.selector" -}}
app.kubernetes.io/name: kerf
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "kerf.labels" -}}
app.kubernetes.io/part-of: kerf
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}
