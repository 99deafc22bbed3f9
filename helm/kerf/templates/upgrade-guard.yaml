{{- /* Refuses, before anything is written, an upgrade that would take from running pods what they need. */}}

{{- range .Values.plugin.extraArgs }}
{{- if regexMatch "^--(driver-name|kubelet-dir|cdi-dir)(=|$)" . }}
{{- fail (printf "plugin.extraArgs has %s, which the pod's mounts would not follow; set driverName, kubeletDir or cdiDir instead" .) }}
{{- end }}
{{- end }}

{{- with lookup "apps/v1" "DaemonSet" .Release.Namespace "kerf-plugin" }}
{{- $paths := dict }}
{{- range .spec.template.spec.volumes }}
{{- $_ := set $paths .name (dig "hostPath" "path" "" . | clean) }}
{{- end }}
{{- $driver := base $paths.plugin }}

{{- $changes := list }}
{{- range $value, $was := dict "driverName" $driver "kubeletDir" (dir (dir $paths.plugin)) "cdiDir" $paths.cdi }}
{{- if ne $was (clean (get $.Values $value)) }}
{{- $changes = append $changes (printf "%s from %s to %s" $value $was (get $.Values $value)) }}
{{- end }}
{{- end }}
{{- $endsMPS := and (not ($.Values.mps).enabled) (lookup "apps/v1" "DaemonSet" $.Release.Namespace "kerf-mps") }}

{{- if or $changes $endsMPS }}
{{- $claims := list }}
{{- range (lookup "resource.k8s.io/v1" "ResourceClaim" "" "").items }}
{{- $devices := dig "status" "allocation" "devices" dict . }}
{{- $ours := false }}
{{- $mps := false }}
{{- range $devices.results }}
{{- if eq .driver $driver }}
{{- $ours = true }}
{{- $mps = or $mps (hasSuffix "-mps" .device) }}
{{- end }}
{{- end }}
{{- range $devices.config }}
{{- if eq .opaque.driver $driver }}
{{- $mps = or $mps (contains `"strategy":"MPS"` (toJson .opaque.parameters)) }}
{{- end }}
{{- end }}
{{- if and $ours (or $changes $mps) }}
{{- $claims = append $claims (printf "%s/%s" .metadata.namespace .metadata.name) }}
{{- end }}
{{- end }}

{{- with $claims }}
{{- $named := printf "%d, among them %s" (len .) (slice . 0 (min 10 (len .)) | join ", ") }}
{{- if $changes }}
{{- fail (printf "cannot change %s while claims hold GPUs (%s): the plugin would lose track of them, and could not clean up when their pods end; delete those pods first, or keep the value" (join " and " $changes) $named) }}
{{- end }}
{{- fail (printf "cannot turn mps.enabled off while claims use MPS (%s): their pods would lose their GPUs; delete those pods first, or keep the value" $named) }}
{{- end }}
{{- end }}
{{- end }}
