{{/* Names and selectors are fixed: changing a selector breaks helm upgrade. */}}
{{- define "kerf.selector" -}}
app.kubernetes.io/name: kerf
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "kerf.labels" -}}
app.kubernetes.io/part-of: kerf
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "kerf.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
{{- end }}

{{/* The metadata of a pod template. Takes the root and a component. */}}
{{- define "kerf.podMetadata" -}}
labels:
  {{- include "kerf.selector" .component | nindent 2 }}
{{- with .root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "kerf.simulatorRoot" }}/var/lib/kerf-sim{{ end }}

{{- define "kerf.driverRoot" -}}
{{ .Values.simulator.enabled | default false | ternary (include "kerf.simulatorRoot" .) (.Values.driverRoot | default "") }}
{{- end }}

{{- /* Whether a value of sizes is on, which it is unless it is false. */}}
{{- define "kerf.reads" -}}
{{ if ne (toString .) "false" }}true{{ end }}
{{- end }}
