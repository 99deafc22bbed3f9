{{- /* Refuses, before anything is written, an upgrade that would take from running pods what they need. */}}

{{- /* The release's DaemonSets by component, whatever their names and namespace have been. */}}
{{- $installed := dict }}
{{- range (lookup "apps/v1" "DaemonSet" "" "").items }}
{{- $owner := .metadata.annotations | default dict }}
{{- $selector := .spec.selector.matchLabels | default dict }}
{{- if and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) (eq (get $selector "app.kubernetes.io/name") "kerf") }}
{{- $_ := set $installed (get $selector "app.kubernetes.io/component") . }}
{{- end }}
{{- end }}

{{- /* Helm keeps no spelling of a number in a file. --reuse-values makes such a number of one from --set, whose image then runs already. */}}
{{- if kindIs "float64" .Values.image.tag }}
{{- $running := first (dig "plugin" "spec" "template" "spec" "containers" (list (dict "image" "")) $installed) }}
{{- if or (contains "." (toJson .Values.image.tag)) (not (regexMatch (printf ":%s(@|$)" (include "kerf.imageTag" .)) $running.image)) }}
{{- fail (printf "image.tag is the number %s, which may not be what you typed, since YAML reads 1.0 as 1 and 010 as 8; put the tag in quotes" (toJson .Values.image.tag)) }}
{{- end }}
{{- end }}

{{- with $installed.plugin }}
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
{{- $was := printf "%s/%s" .metadata.namespace (trimSuffix "-plugin" .metadata.name) }}
{{- $becomes := printf "%s/%s" (include "kerf.namespace" $) (include "kerf.fullname" $) }}
{{- if ne $was $becomes }}
{{- $changes = append $changes (printf "namespaceOverride/fullnameOverride from %s to %s" $was $becomes) }}
{{- end }}
{{- $endsMPS := and (not ($.Values.mps).enabled) $installed.mps }}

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
