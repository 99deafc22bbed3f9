{{- define "kerf.image" -}}
image: {{ include "kerf.imageReference" . | quote }}
imagePullPolicy: {{ include "kerf.imagePullPolicy" . }}
{{- end }}

{{- define "kerf.imagePullPolicy" }}{{ .Values.image.pullPolicy | default "IfNotPresent" }}{{ end }}

{{- define "kerf.imageTag" }}
{{- $tag := .Values.image.tag }}
{{- if or (kindIs "string" $tag) (kindIs "invalid" $tag) }}{{ $tag | default .Chart.AppVersion }}{{ else }}{{ int64 $tag }}{{ end }}
{{- end }}

{{- define "kerf.imageReference" }}
{{- $repository := .Values.image.repository }}
{{- with (.Values.global).imageRegistry }}
{{- /* A first part is a registry if it has a dot or a port, or is localhost. */}}
{{- $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") }}
{{- end }}
{{- $repository }}:{{ include "kerf.imageTag" . }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Their names, with commas between. */}}
{{- define "kerf.imagePullSecretNames" }}
{{- $names := list }}
{{- range concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) | compact }}
{{- if kindIs "string" . }}{{ $names = append $names . }}{{ else }}{{ $names = append $names .name }}{{ end }}
{{- end }}
{{- $names | uniq | join "," }}
{{- end }}

{{- define "kerf.imagePullSecrets" }}
{{- with include "kerf.imagePullSecretNames" . -}}
imagePullSecrets:
  {{- range splitList "," . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
