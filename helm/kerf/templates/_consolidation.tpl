{{/* With --reuse-values, the key may be absent. YAML reads a bare off as false. */}}
{{- define "kerf.consolidationMode" -}}
{{- $mode := dig "mode" "report" (.Values.consolidation | default dict) | default "off" }}
{{- if and (eq $mode "act") (not .Values.controller.enabled) }}
  {{- fail "consolidation.mode=act needs controller.enabled, because the controller makes the moves" }}
{{- end }}
{{- if and (eq $mode "act") (semverCompare "<1.37.0-0" .Capabilities.KubeVersion.Version) }}
  {{- fail (printf "consolidation.mode=act needs the DeviceTaintRules of Kubernetes 1.37, and this is %s: upgrade the cluster, or set it to report. With helm template, pass --kube-version" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- ternary $mode "off" (not (not .Values.controller.enabled)) }}
{{- end }}

{{/* Not empty if the controller asks the plugins for their usage. */}}
{{- define "kerf.readsUsage" -}}
{{- if or (include "kerf.scalerEnabled" .) (ne (include "kerf.consolidationMode" .) "off") }}true{{ end }}
{{- end }}
