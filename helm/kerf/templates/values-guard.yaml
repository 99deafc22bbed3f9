{{- /* Refusals that need more words than the schema can give. */}}

{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled=false leaves Kerf out only as a subchart; give its entry in the parent's Chart.yaml the line condition: kerf.enabled" }}
{{- end }}

{{- range .Values.plugin.extraArgs }}
{{- if regexMatch "^--(driver-name|kubelet-dir|cdi-dir|fullname)(=|$)" . }}
{{- fail (printf "plugin.extraArgs has %s, which the chart's other objects would not follow; set fullnameOverride, driverName, kubeletDir or cdiDir instead" .) }}
{{- end }}
{{- end }}

{{- $gpus := 0 }}
{{- range splitList "," .Values.simulator.gpus }}
{{- $gpus = add $gpus (regexFind ":[0-9]+" . | trimPrefix ":" | default "1" | atoi) }}
{{- end }}
{{- if gt $gpus 32 }}
{{- fail (printf "simulator.gpus has %d GPUs; give a node at most 32" $gpus) }}
{{- end }}

{{- $podKeys := list "app.kubernetes.io/name" "app.kubernetes.io/component" "pod-template-hash" "controller-revision-hash" "pod-template-generation" }}
{{- $objectKeys := list "app.kubernetes.io/part-of" "app.kubernetes.io/instance" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" }}
{{- range $value, $reserved := dict "podLabels" $podKeys "commonLabels" (concat $podKeys $objectKeys) }}
{{- range $reserved }}
{{- if hasKey (get $.Values $value | default dict) . }}
{{- fail (printf "%s has %s, which the chart or Kubernetes sets and goes by; remove it, or use another key" $value .) }}
{{- end }}
{{- end }}
{{- end }}
