{{/* Any string as a YAML scalar. Helm deletes the words "<no value>" from what it renders. */}}
{{- define "kerf.quote" }}{{ quote . | replace "<no value>" `\x3cno value>` }}{{ end }}

{{/* The metadata of a pod template. Takes the root, a component and perhaps annotations. */}}
{{- define "kerf.podMetadata" -}}
labels:
  {{- include "kerf.selector" .component | nindent 2 }}
  {{- with mergeOverwrite (dict) (.root.Values.commonLabels | default dict) (.root.Values.podLabels | default dict) }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with mergeOverwrite (dict) (.annotations | default dict) (.root.Values.podAnnotations | default dict) }}
annotations:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ include "kerf.quote" $value }}
  {{- end }}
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

{{- define "kerf.onOpenShift" }}{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}{{ end }}

{{/* A pod's securityContext. OpenShift gives a user from the namespace's range and refuses any other, except where it applies no SCC. */}}
{{- define "kerf.unprivileged" -}}
runAsNonRoot: true
{{- if or (not (include "kerf.onOpenShift" .)) (has (include "kerf.namespace" .) (list "default" "kube-system" "kube-public")) }}
runAsUser: 65532
runAsGroup: 65532
{{- end }}
seccompProfile: {type: RuntimeDefault}
{{- end }}
