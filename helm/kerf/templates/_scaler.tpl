{{/* Not empty if the scaler is on. */}}
{{- define "kerf.scalerEnabled" -}}
{{- if (.Values.scaler).enabled }}
  {{- if not .Values.controller.enabled }}
    {{- fail "scaler.enabled needs controller.enabled, because the controller serves the scaler" }}
  {{- end -}}
true
{{- end }}
{{- end }}

{{- define "kerf.kedaNamespace" }}{{ (.Values.scaler).kedaNamespace | default "keda" }}{{ end }}
