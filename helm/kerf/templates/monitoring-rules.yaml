{{- $rules := (.Values.monitoring).rules | default dict }}
{{- if $rules.enabled }}
{{- $idle := printf "kerf_claim_idle_seconds > %d" ($rules.idleSeconds | default 3600 | int) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kerf.fullname" . | quote }}
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- merge (dict) ($rules.labels | default dict) (include "kerf.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "kerf_claim_idle_seconds > 3600" $idle | trim | nindent 2 }}
{{- end }}
