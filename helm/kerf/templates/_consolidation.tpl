{{/* YAML reads a bare off as false. */}}
{{- define "kerf.consolidationMode" -}}
{{- $mode := dig "mode" "report" (.Values.consolidation | default dict) | default "off" }}
{{- if and (eq $mode "act") (not .Values.controller.enabled) }}
  {{- fail "consolidation.mode=act needs controller.enabled, because the controller makes the moves" }}
{{- end }}
{{- /* The scheduler's own check for Kubernetes 1.37 then covers DeviceTaintRules too. */}}
{{- if and (eq $mode "act") (not (.Values.scheduler).enabled) }}
  {{- fail "consolidation.mode=act needs scheduler.enabled, because the stock scheduler would spread the replacements again" }}
{{- end }}
{{- ternary $mode "off" (not (not .Values.controller.enabled)) }}
{{- end }}

{{/* Not empty if the controller asks the plugins for their usage. */}}
{{- define "kerf.readsUsage" -}}
{{- if or (include "kerf.scalerEnabled" .) (ne (include "kerf.consolidationMode" .) "off") }}true{{ end }}
{{- end }}
